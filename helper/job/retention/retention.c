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

struct survey {
    struct job *job;
    struct standings rules;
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

static void survey_init(struct survey *survey, struct job *job)
{
    *survey = (struct survey){.job = job};
    file_status_init(&survey->rules, job);
}

static void survey_free(struct survey *survey)
{
    file_status_free(&survey->rules);
    strings_free(&survey->undeclared_names);
    u64_map_free(&survey->cached);
}

static bool is_unchanged_input(const struct survey *survey, const struct stat *status)
{
    struct journal *journal = &survey->job->journal;
    return journal_get(journal, TABLE_INPUTS, fingerprint_of(status)) ||
           nanoseconds_of_time(status->st_ctim) <= journal_field(journal, FIELD_SCRIPT_STARTED);
}

static void note_cached(void *cached, uint64_t inode)
{
    u64_map_put(cached, text_hash(&inode, sizeof(inode), 0), true);
}

/* What `sstage cp` took through the cache is an input too. To keep it would pin its entry. */
static bool is_cache_entry(struct survey *survey, const struct stat *status)
{
    const struct job *job = survey->job;
    if (status->st_nlink < 2 || (status->st_mode & S_IWUSR) ||
        nanoseconds_of_time(status->st_mtim) > journal_field(&job->journal, FIELD_SCRIPT_STARTED))
        return false;
    if (!survey->has_read_cache) {
        AUTO_FREE char *cache_dir =
            cache_dir_of_job(job->identity.directory, job->identity.has_plugin);
        cache_dir_each_inode(cache_dir, note_cached, &survey->cached);
        survey->has_read_cache = true;
    }
    uint64_t inode = status->st_ino;
    return u64_map_get(&survey->cached, text_hash(&inode, sizeof(inode), 0));
}

static bool is_new(struct survey *survey, const struct stat *status)
{
    return (S_ISREG(status->st_mode) || S_ISLNK(status->st_mode)) &&
           !is_cache_entry(survey, status) && !is_unchanged_input(survey, status);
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
    struct survey *survey = context;
    if (S_ISDIR(status->st_mode) && file_status_is_delivered_whole(&survey->rules, path))
        return TREE_SKIM;
    if (S_ISDIR(status->st_mode) && !survey->rules.succeeded &&
        file_status_is_outside_rules(&survey->rules, path))
        make_readable(path, status);
    if (!S_ISREG(status->st_mode) && !S_ISLNK(status->st_mode))
        return TREE_ENTER;
    enum standing standing = file_status_of(&survey->rules, path, status);
    if (standing == UNDELIVERED ||
        (S_ISLNK(status->st_mode) && file_status_leads_to_output(&survey->rules, path))) {
        survey->undelivered_files++;
        survey->undelivered_bytes += (uint64_t)status->st_size;
        survey->has_links |= S_ISLNK(status->st_mode);
    } else if (standing == UNDECLARED && is_new(survey, status)) {
        survey->undeclared_bytes += (uint64_t)status->st_size;
        if (survey->undeclared_files++ < NAMES_SHOWN)
            strings_add(&survey->undeclared_names,
                        path_below(survey->job->identity.stage_dir, path));
    }
    return TREE_LEAVE;
}

static enum keep decide(const struct survey *survey, bool saw_all)
{
    const struct journal *journal = &survey->job->journal;
    /* When an output is missing, the results are often there under another name. */
    if (survey->has_links || journal_field(journal, FIELD_LOG_SPARED) ||
        (survey->rules.has_undelivered_rules && !saw_all) ||
        (journal_field(journal, FIELD_OUTPUT_MISSING) && !journal_field(journal, FIELD_COMPLETE) &&
         survey->undeclared_files > 0))
        return KEEP_EVERYTHING;
    bool can_finish = journal_field(journal, FIELD_VERDICT) == VERDICT_SUCCESS &&
                      !journal_field(journal, FIELD_COMPLETE) &&
                      !journal_field(journal, FIELD_OUTPUT_MISSING);
    /* Recovery needs every node, and one that is alone cannot tell whether it will be wanted. */
    bool may_be_needed = (survey->job->role == ROLE_ALONE && !survey->rules.succeeded) ||
                         journal_field(journal, FIELD_REMOVALS_UNDECIDED);
    if (survey->undelivered_files > 0 || can_finish || may_be_needed)
        return KEEP_DECLARED;
    if (survey->rules.succeeded || survey->undeclared_files == 0)
        return KEEP_NOTHING;
    return survey->job->identity.nodes.count > 1 ? KEEP_DECLARED : KEEP_UNDECLARED;
}

static void tell_of_undeclared(const struct survey *survey, enum keep keep)
{
    const struct job *job = survey->job;
    bool gives_way = journal_field(&job->journal, FIELD_UNDECLARED_KEPT);
    AUTO_FREE char *names = strings_join(&survey->undeclared_names, ", ");
    message("%s %s that no rule declared%s%s (%s%s): %s%s",
            keep == KEEP_EVERYTHING || gives_way ? "keeping" : "removing",
            units_files(survey->undeclared_files).text, job->role == ROLE_ALONE ? " on " : "",
            job->role == ROLE_ALONE ? job->identity.node : "",
            units_size(survey->undeclared_bytes).text,
            gives_way ? ", unless the space is needed" : "", names,
            survey->undeclared_files > NAMES_SHOWN ? ", ..." : "");
}

enum keep retention_decide(struct job *job)
{
    if (!journal_field(&job->journal, FIELD_SCRIPT_STARTED))
        return KEEP_NOTHING;
    struct survey survey;
    survey_init(&survey, job);
    enum keep keep = decide(&survey, tree_visit(job->identity.stage_dir, count, &survey));
    journal_set(&job->journal, FIELD_UNDECLARED_KEPT,
                !survey.rules.succeeded && survey.undeclared_files > 0 && keep != KEEP_EVERYTHING);
    if (survey.undeclared_files > 0)
        tell_of_undeclared(&survey, keep);
    if (survey.undelivered_files > 0)
        message("not delivered%s%s: %s, %s", job->role == ROLE_ALONE ? " from " : "",
                job->role == ROLE_ALONE ? job->identity.node : "",
                units_files(survey.undelivered_files).text,
                units_size(survey.undelivered_bytes).text);
    survey_free(&survey);
    journal_set(&job->journal, FIELD_KEEP, keep);
    return keep;
}

bool retention_has_undeclared(struct job *job)
{
    struct survey survey;
    survey_init(&survey, job);
    tree_visit(job->identity.stage_dir, count, &survey);
    survey_free(&survey);
    return survey.undeclared_files > 0;
}

bool retention_has_declared(const struct journal *journal)
{
    return !journal_field(journal, FIELD_MOVED) &&
           (journal_field(journal, FIELD_KEEP) == KEEP_DECLARED ||
            journal_field(journal, FIELD_KEEP) == KEEP_EVERYTHING);
}

static enum tree_action prune(void *context, const char *path, const struct stat *status)
{
    struct survey *survey = context;
    bool keeps_undeclared = journal_field(&survey->job->journal, FIELD_UNDECLARED_KEPT);
    if (S_ISDIR(status->st_mode))
        return !keeps_undeclared && file_status_is_outside_rules(&survey->rules, path) ? TREE_REMOVE
                                                                                       : TREE_ENTER;
    enum standing standing = file_status_of(&survey->rules, path, status);
    if (standing != UNDECLARED)
        return standing >= ANCHOR && retention_has_declared(&survey->job->journal) ? TREE_LEAVE
                                                                                   : TREE_REMOVE;
    if (!keeps_undeclared || !is_new(survey, status))
        return TREE_REMOVE;
    make_readable(path, status);
    if (survey->visit)
        survey->visit(survey->context, path, status);
    return TREE_LEAVE;
}

void retention_prune_showing(struct job *job, retention_visitor *visit, void *context)
{
    const struct journal *journal = &job->journal;
    struct error ignored;
    if (!retention_has_declared(&job->journal) && !journal_field(journal, FIELD_UNDECLARED_KEPT)) {
        tree_empty(job->identity.stage_dir, &ignored);
    } else if (journal_field(journal, FIELD_KEEP) != KEEP_EVERYTHING) {
        struct survey survey;
        survey_init(&survey, job);
        survey.visit = visit;
        survey.context = context;
        tree_visit(job->identity.stage_dir, prune, &survey);
        survey_free(&survey);
    }
}

void retention_prune(struct job *job)
{
    retention_prune_showing(job, NULL, NULL);
}
