#include "job/retention/retention.h"

#include "cache/cache_dir.h"
#include "common/clock.h"
#include "common/message.h"
#include "common/path.h"
#include "fs/tree.h"
#include "job/journal/fingerprint.h"
#include "job/retention/file_status.h"

#include <fcntl.h>

#define NAMES_SHOWN 5

struct scan {
    struct job *job;
    struct output_rules rules;
    uint64_t undelivered_files;
    uint64_t undelivered_bytes;
    bool has_links;
    uint64_t undeclared_files;
    uint64_t undeclared_bytes;
    struct strings undeclared_names;
    struct u64_map cached; /* the inodes of the cache's entries, read when first needed */
    bool has_read_cache;
    retention_visitor *visit;
    void *context;
};

static void scan_init(struct scan *scan, struct job *job)
{
    *scan = (struct scan){.job = job};
    file_status_init(&scan->rules, job);
}

static void scan_free(struct scan *scan)
{
    file_status_free(&scan->rules);
    strings_free(&scan->undeclared_names);
    u64_map_free(&scan->cached);
}

static bool is_unchanged_input(const struct scan *scan, const struct stat *status)
{
    struct journal *journal = &scan->job->journal;
    return journal_get(journal, TABLE_INPUTS, fingerprint_of(status)) ||
           clock_to_nanoseconds(status->st_ctim) <= journal_field(journal, FIELD_SCRIPT_STARTED);
}

static void note_cached(void *cached, uint64_t inode)
{
    u64_map_put(cached, text_hash(&inode, sizeof(inode), 0), true);
}

/* What `sstage cp` took through the cache is an input too. To keep it would pin its entry. */
static bool is_cache_entry(struct scan *scan, const struct stat *status)
{
    const struct job *job = scan->job;
    if (status->st_nlink < 2 || (status->st_mode & S_IWUSR) ||
        clock_to_nanoseconds(status->st_mtim) > journal_field(&job->journal, FIELD_SCRIPT_STARTED))
        return false;
    if (!scan->has_read_cache) {
        AUTO_FREE char *cache_dir =
            cache_path_of_job(job->identity.directory, job->identity.has_plugin);
        cache_dir_each_inode(cache_dir, note_cached, &scan->cached);
        scan->has_read_cache = true;
    }
    uint64_t inode = status->st_ino;
    return u64_map_get(&scan->cached, text_hash(&inode, sizeof(inode), 0));
}

static bool is_new(struct scan *scan, const struct stat *status)
{
    return (S_ISREG(status->st_mode) || S_ISLNK(status->st_mode)) &&
           !is_cache_entry(scan, status) && !is_unchanged_input(scan, status);
}

/* One undeclared file that its owner may not read would fail the copy of all that is kept. */
static bool make_readable(const char *path, const struct stat *status)
{
    mode_t needed = S_ISDIR(status->st_mode) ? S_IRUSR | S_IXUSR : S_IRUSR;
    return (status->st_mode & needed) == needed ||
           fchmodat(AT_FDCWD, path, status->st_mode | needed, AT_SYMLINK_NOFOLLOW) == 0;
}

static enum tree_action count(void *context, const char *path, const struct stat *status)
{
    struct scan *scan = context;
    if (S_ISDIR(status->st_mode) && file_status_is_delivered_whole(&scan->rules, path))
        return TREE_SKIM;
    if (S_ISDIR(status->st_mode) && !scan->rules.succeeded &&
        file_status_is_outside_rules(&scan->rules, path))
        make_readable(path, status);
    if (!S_ISREG(status->st_mode) && !S_ISLNK(status->st_mode))
        return TREE_ENTER;
    enum file_status file_status = file_status_of(&scan->rules, path, status);
    if (file_status == FILE_UNDELIVERED ||
        (S_ISLNK(status->st_mode) && file_status_leads_to_output(&scan->rules, path))) {
        scan->undelivered_files++;
        scan->undelivered_bytes += (uint64_t)status->st_size;
        scan->has_links |= S_ISLNK(status->st_mode);
    } else if (file_status == FILE_UNDECLARED && is_new(scan, status)) {
        scan->undeclared_bytes += (uint64_t)status->st_size;
        if (scan->undeclared_files++ < NAMES_SHOWN)
            strings_add(&scan->undeclared_names, path_below(scan->job->identity.stage_dir, path));
    }
    return TREE_LEAVE;
}

static enum retention decide(const struct scan *scan, bool saw_all)
{
    const struct journal *journal = &scan->job->journal;
    /* When an output is missing, the results are often there under another name. */
    if (scan->has_links || journal_field(journal, FIELD_LOG_SPARED) ||
        (scan->rules.has_undelivered_rules && !saw_all) ||
        (journal_field(journal, FIELD_OUTPUT_MISSING) && !journal_field(journal, FIELD_COMPLETE) &&
         scan->undeclared_files > 0))
        return KEEP_EVERYTHING;
    bool can_finish = journal_field(journal, FIELD_VERDICT) == VERDICT_SUCCESS &&
                      !journal_field(journal, FIELD_COMPLETE) &&
                      !journal_field(journal, FIELD_OUTPUT_MISSING);
    /* Recovery needs every node, and one that is alone cannot tell whether it will be wanted. */
    bool may_be_needed = (scan->job->role == ROLE_ALONE && !scan->rules.succeeded) ||
                         journal_field(journal, FIELD_REMOVALS_UNDECIDED);
    if (scan->undelivered_files > 0 || can_finish || may_be_needed)
        return KEEP_DECLARED;
    if (scan->rules.succeeded || scan->undeclared_files == 0)
        return KEEP_NOTHING;
    return scan->job->identity.nodes.count > 1 ? KEEP_DECLARED : KEEP_UNDECLARED;
}

static void tell_of_undeclared(const struct scan *scan, enum retention keep)
{
    const struct job *job = scan->job;
    bool is_evictable = journal_field(&job->journal, FIELD_UNDECLARED_KEPT);
    AUTO_FREE char *names = strings_join(&scan->undeclared_names, ", ");
    message("%s %s that no rule declared%s%s (%s%s): %s%s",
            keep == KEEP_EVERYTHING || is_evictable ? "keeping" : "removing",
            units_files(scan->undeclared_files).text, job->role == ROLE_ALONE ? " on " : "",
            job->role == ROLE_ALONE ? job->identity.node : "",
            units_size(scan->undeclared_bytes).text,
            is_evictable ? ", unless the space is needed" : "", names,
            scan->undeclared_files > NAMES_SHOWN ? ", ..." : "");
}

enum retention retention_decide(struct job *job)
{
    if (!journal_field(&job->journal, FIELD_SCRIPT_STARTED))
        return KEEP_NOTHING;
    struct scan scan;
    scan_init(&scan, job);
    enum retention keep = decide(&scan, tree_visit(job->identity.stage_dir, count, &scan));
    journal_set(&job->journal, FIELD_UNDECLARED_KEPT,
                !scan.rules.succeeded && scan.undeclared_files > 0 && keep != KEEP_EVERYTHING);
    if (scan.undeclared_files > 0)
        tell_of_undeclared(&scan, keep);
    if (scan.undelivered_files > 0)
        message("not delivered%s%s: %s, %s", job->role == ROLE_ALONE ? " from " : "",
                job->role == ROLE_ALONE ? job->identity.node : "",
                units_files(scan.undelivered_files).text, units_size(scan.undelivered_bytes).text);
    scan_free(&scan);
    journal_set(&job->journal, FIELD_KEEP, keep);
    return keep;
}

bool retention_has_undeclared(struct job *job)
{
    struct scan scan;
    scan_init(&scan, job);
    tree_visit(job->identity.stage_dir, count, &scan);
    scan_free(&scan);
    return scan.undeclared_files > 0;
}

bool retention_has_declared(const struct journal *journal)
{
    return !journal_field(journal, FIELD_MOVED) &&
           (journal_field(journal, FIELD_KEEP) == KEEP_DECLARED ||
            journal_field(journal, FIELD_KEEP) == KEEP_EVERYTHING);
}

void retention_drop_blocks(const struct job *job)
{
    const struct job_identity *identity = &job->identity;
    if (!plan_has_option(&job->plan.expanded, OPTION_MOUNT))
        return;
    AUTO_FREE char *cache_dir = cache_path_of_job(identity->directory, identity->has_plugin);
    cache_dir_remove_owned(cache_dir, path_name(identity->directory));
}

bool retention_is_in_rescue_dir(const struct job *job)
{
    return journal_field(&job->journal, FIELD_MOVED) && job->identity.has_plugin &&
           job->plan.settings.text[SETTING_RESCUE_DIR];
}

static enum tree_action prune(void *context, const char *path, const struct stat *status)
{
    struct scan *scan = context;
    bool keeps_undeclared = journal_field(&scan->job->journal, FIELD_UNDECLARED_KEPT);
    if (S_ISDIR(status->st_mode))
        return !keeps_undeclared && file_status_is_outside_rules(&scan->rules, path) ? TREE_REMOVE
                                                                                     : TREE_ENTER;
    enum file_status file_status = file_status_of(&scan->rules, path, status);
    if (file_status != FILE_UNDECLARED)
        return file_status >= FILE_NEEDED_BY_RULE && retention_has_declared(&scan->job->journal)
                   ? TREE_LEAVE
                   : TREE_REMOVE;
    if (!keeps_undeclared || !is_new(scan, status))
        return TREE_REMOVE;
    make_readable(path, status);
    if (scan->visit)
        scan->visit(scan->context, path, status);
    return TREE_LEAVE;
}

void retention_prune_showing(struct job *job, retention_visitor *visit, void *context)
{
    const struct journal *journal = &job->journal;
    struct error ignored;
    if (!retention_has_declared(&job->journal) && !journal_field(journal, FIELD_UNDECLARED_KEPT)) {
        tree_empty(job->identity.stage_dir, &ignored);
    } else if (journal_field(journal, FIELD_KEEP) != KEEP_EVERYTHING) {
        struct scan scan;
        scan_init(&scan, job);
        scan.visit = visit;
        scan.context = context;
        tree_visit(job->identity.stage_dir, prune, &scan);
        scan_free(&scan);
    }
}

void retention_prune(struct job *job)
{
    retention_prune_showing(job, NULL, NULL);
}
