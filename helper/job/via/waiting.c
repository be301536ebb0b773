#include "job/via/waiting.h"

#include "common/io.h"
#include "common/path.h"
#include "common/plugin_protocol.h"
#include "job/state/job_file.h"
#include "job/state/spool_task.h"
#include "plan/plan_json.h"
#include "plan/spooled_rules.h"

#include <string.h>
#include <unistd.h>

static char *rule_path(const struct waiting *waiting, const char *name, const char *ending)
{
    return text_format("%s/" TASK_RULES "/%s%s", waiting->task, name, ending);
}

static int load_rule(struct waiting *waiting, const char *name, struct error *error)
{
    struct plan *plan = &waiting->job.plan.expanded;
    AUTO_FREE char *path = rule_path(waiting, name, "");
    AUTO_FREE char *mark = rule_path(waiting, name, TASK_DELETES_ALL);
    AUTO_JSON struct json_object *json = spool_task_load_json(path, error);
    struct plan one = {0};
    int result = json ? plan_from_json(json, &one, error) : -1;
    if (result == 0 && one.count == 1) {
        strings_free(&one.rules->values[OPTION_MOUNT]);
        waiting->rules[plan->count] = (struct waiting_rule){
            text_copy(name), NULL, json_flag(json, "shared"), access(mark, F_OK) == 0};
        *ARRAY_APPEND(plan->rules, plan->count) = one.rules[--one.count];
    }
    plan_free(&one);
    return result;
}

static int by_text(const void *left, const void *right)
{
    return strcmp(*(char *const *)left, *(char *const *)right);
}

static int load_rules(struct waiting *waiting, struct error *error)
{
    struct job *job = &waiting->job;
    AUTO_FREE char *directory = path_join(waiting->task, TASK_RULES);
    AUTO_STRINGS struct strings names = {0};
    if (access(directory, R_OK) < 0)
        return error_system(error, "cannot read %s", directory);
    io_list_directory(directory, &names);
    if (names.count > 0)
        qsort(names.items, names.count, sizeof(char *), by_text);
    waiting->rules = memory_new(names.count * sizeof(*waiting->rules));
    for (size_t i = 0; i < names.count; i++)
        if (text_made_of(names.items[i], DIGITS "abcdef.") &&
            load_rule(waiting, names.items[i], error) < 0)
            return -1;
    if (job_find_routes(&job->identity, &job->plan, error) < 0)
        return -1;
    for (size_t i = 0; i < job->plan.count; i++) {
        struct waiting_rule *rule = &waiting->rules[i];
        rule->route = &job->plan.routes[i];
        if (rule->route->rule->kind == RULE_IN || rule->route->target.scheme != SCHEME_FILE)
            continue;
        rule->path = spooled_rules_path(waiting->task, rule->name, rule->route);
        if (lstat(rule->path, &(struct stat){0}) < 0)
            text_replace(&rule->path, NULL);
    }
    return 0;
}

static int add_write(struct waiting *waiting, struct waiting_rule *rule,
                     const struct spool_entry *entry, struct error *error)
{
    const char *key = spool_index_plain_key(entry);
    bool is_directory = text_ends(key, "/");
    AUTO_FREE char *path = text_slice(key, strlen(key) - is_directory);
    const char *name = path_below(rule->route->target.path, path);
    size_t count = rule->saved.count;
    *ARRAY_APPEND(rule->writes, count) = entry;
    struct saved_entry *saved = ARRAY_APPEND(rule->saved.entries, rule->saved.count);
    *saved = (struct saved_entry){
        text_copy(name),
        .content = path_join(waiting->index->submission, FIRST_OF(entry->file, "")),
        .kind = is_directory ? ENTRY_DIRECTORY : ENTRY_FILE, .is_protected = true,
        .marks = (unsigned)count - 1};
    if (stat(saved->content, &saved->status) < 0)
        return error_system(error, "cannot read %s, which holds %s", saved->content, key);
    if (!name || (uint64_t)saved->status.st_size != entry->size)
        return error_set(error, "%s, which holds %s, is damaged", saved->content, key);
    return 0;
}

static struct waiting_rule *find_rule(const struct waiting *waiting, const char *name)
{
    for (size_t i = 0; i < waiting->job.plan.count; i++)
        if (text_equal(waiting->rules[i].name, name))
            return &waiting->rules[i];
    return NULL;
}

static bool is_delivered(struct waiting *waiting, const struct spool_entry *entry)
{
    return journal_get(&waiting->job.journal, TABLE_KNOWN,
                       text_hash(entry->key, strlen(entry->key), entry->sequence));
}

void waiting_note_delivered(struct waiting *waiting, const struct spool_entry *entry)
{
    journal_put(&waiting->job.journal, TABLE_KNOWN,
                text_hash(entry->key, strlen(entry->key), entry->sequence), true);
}

static int load_entries(struct waiting *waiting, struct error *error)
{
    struct spool_index *index = waiting->index = spool_index_new(waiting->task);
    if (spool_index_refresh(index, error) < 0)
        return -1;
    struct waiting_rule *rule = NULL;
    for (const struct spool_entry *entry = index->entries; entry < index->entries + index->count;
         entry++) {
        if (!entry->rule || is_delivered(waiting, entry))
            continue;
        if (!rule || !text_equal(rule->name, entry->rule))
            rule = find_rule(waiting, entry->rule);
        if (!rule)
            return error_set(error, "%s lacks the rule %s", waiting->task, entry->rule);
        if (entry->is_removed)
            *ARRAY_APPEND(rule->removals, rule->removal_count) = entry;
        else if (add_write(waiting, rule, entry, error) < 0)
            return -1;
    }
    return 0;
}

int waiting_load(struct waiting *waiting, const struct spool *spool, uint64_t task,
                 struct error *error)
{
    *waiting = (struct waiting){spool_task_path(spool, task)};
    struct job *job = &waiting->job;
    job_init(job);
    struct spool_fetch fetch = spool_task_read_fetch(waiting->task);
    text_fit(job->identity.attempt_id, sizeof(job->identity.attempt_id),
             FIRST_OF(fetch.attempt_id, ""));
    free(fetch.attempt_id);
    job->identity.directory = text_copy(waiting->task);
    job->identity.stage_dir = job_path(&job->identity, JOB_DATA);
    job->plan.expanded.submitted = spool->plan.submitted;
    job->role = ROLE_LEADER;
    return spool_init_job(spool, task, job, error) < 0 ||
                   job_file_open_journal(&job->identity, &job->journal, error) < 0 ||
                   load_rules(waiting, error) < 0
               ? -1
               : load_entries(waiting, error);
}

bool waiting_rule_has_work(const struct waiting_rule *rule)
{
    return rule->path || rule->saved.count > 0 || rule->removal_count > 0 || rule->deletes_all;
}

/* An old marker stays true as long as nothing is delivered, so its removal alone is not worth
 * keeping. */
bool waiting_has_work(const struct waiting *waiting)
{
    for (const struct waiting_rule *rule = waiting->rules;
         rule < waiting->rules + waiting->job.plan.count; rule++)
        if (rule->route->rule->kind == RULE_DONE ? rule->path || rule->saved.count > 0
                                                 : waiting_rule_has_work(rule))
            return true;
    return false;
}

/* It is moved aside first, or what an interruption left of it would be delivered again. */
int waiting_note_files_delivered(const struct waiting *waiting, const struct waiting_rule *rule,
                                 struct error *error)
{
    AUTO_FREE char *directory = path_parent(rule->path);
    AUTO_FREE char *leaving = text_format("%s/leaving.%s", waiting->task, rule->name);
    job_file_remove_directory(leaving, error);
    return rename(directory, leaving) < 0 ? error_system(error, "cannot remove %s", directory)
                                          : job_file_remove_directory(leaving, error);
}

void waiting_note_all_deleted(const struct waiting *waiting, const struct waiting_rule *rule)
{
    AUTO_FREE char *mark = rule_path(waiting, rule->name, TASK_DELETES_ALL);
    unlink(mark);
}

void waiting_prune(struct waiting *waiting)
{
    const struct spool_index *index = waiting->index;
    journal_flush(&waiting->job.journal);
    if (fdatasync(waiting->job.journal.fd) < 0 ||
        journal_field(&waiting->job.journal, FIELD_RECORDS_LOST))
        return;
    for (const struct spool_entry *entry = index->entries; entry < index->entries + index->count;
         entry++)
        if (entry->rule && entry->file && is_delivered(waiting, entry)) {
            AUTO_FREE char *path = path_join(index->submission, entry->file);
            unlink(path);
        }
}

void waiting_free(struct waiting *waiting)
{
    for (size_t i = 0; i < waiting->job.plan.expanded.count; i++) {
        struct waiting_rule *rule = &waiting->rules[i];
        for (size_t n = 0; n < rule->saved.count; n++) {
            free(rule->saved.entries[n].name);
            free((char *)rule->saved.entries[n].content);
        }
        free(rule->saved.entries);
        free(rule->writes);
        free(rule->removals);
        free(rule->name);
        free(rule->path);
    }
    free(waiting->rules);
    spool_index_free(waiting->index);
    job_free(&waiting->job);
    free(waiting->task);
}

bool waiting_remove_if_done(const struct spool *spool, uint64_t task)
{
    AUTO_FREE char *directory = spool_task_path(spool, task);
    struct spool_result result = spool_task_read_result(directory);
    struct error ignored;
    /* What its node keeps can be delivered only by way of this directory. */
    bool is_done = !spool_task_may_keep_due(&result);
    /* The user's job says that it has begun before it writes anything. */
    if (is_done && result.has_begun) {
        struct waiting waiting;
        is_done = waiting_load(&waiting, spool, task, &ignored) == 0 && !waiting_has_work(&waiting);
        waiting_free(&waiting);
    }
    return is_done &&
           (!path_is_directory(directory) || job_file_remove_directory(directory, &ignored) == 0);
}
