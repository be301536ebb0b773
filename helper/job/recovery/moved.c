#include "job/recovery/moved.h"

#include "common/io.h"
#include "common/path.h"
#include "job/recovery/rescue_dir.h"
#include "job/state/job_file.h"
#include "slurm/job_nodes.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int latest_first(const void *left, const void *right)
{
    return strverscmp(path_name(*(char *const *)right), path_name(*(char *const *)left));
}

void moved_find_in(const char *root, const char *id, struct strings *directories)
{
    DIR *listing = opendir(root);
    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        const char *name = entry->d_name;
        struct stat status;
        if (text_starts(name, id) && name[strlen(id)] && strchr("._", name[strlen(id)]) &&
            !text_ends(name, RESCUE_UNFINISHED) &&
            fstatat(dirfd(listing), name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
            S_ISDIR(status.st_mode) && status.st_uid == getuid())
            strings_take(directories, path_join(root, name));
    }
    if (listing)
        closedir(listing);
    if (directories->count > 1)
        qsort(directories->items, directories->count, sizeof(char *), latest_first);
}

/* A directory that has left its node has the node's name at the end of its own. */
bool moved_is_off_node(const struct job_identity *identity)
{
    AUTO_FREE char *suffix = text_format(".%s", identity->node);
    return text_ends(identity->directory, suffix);
}

void moved_find_beside(const char *directory, struct strings *directories)
{
    struct job_identity identity;
    struct error ignored;
    if (job_file_read_identity(&identity, directory, &ignored) == 0 &&
        moved_is_off_node(&identity)) {
        int stem = (int)(strlen(directory) - strlen(identity.node));
        for (size_t i = 0; i < identity.nodes.count; i++) {
            AUTO_FREE char *other = text_format("%.*s%s", stem, directory, identity.nodes.items[i]);
            if (path_is_directory(other))
                strings_add(directories, other);
        }
    }
    if (directories->count == 0)
        strings_add(directories, directory);
    job_identity_free(&identity);
}

void moved_find_work_dirs(const char *id, struct strings *work_dirs)
{
    AUTO_STRINGS struct strings named = {0};
    job_nodes_work_dirs(id, &named);
    strings_add(&named, ".");
    for (size_t i = 0; i < named.count; i++) {
        AUTO_FREE char *resolved = realpath(named.items[i], NULL);
        if (resolved && !strings_contain(work_dirs, resolved))
            strings_add(work_dirs, resolved);
    }
}

void moved_find(const char *id, const struct settings *settings, const struct strings *work_dirs,
                struct strings *directories)
{
    if (settings->text[SETTING_RESCUE_DIR])
        moved_find_in(settings->text[SETTING_RESCUE_DIR], id, directories);
    for (size_t i = 0; i < work_dirs->count; i++) {
        AUTO_FREE char *root = rescue_dir_in_work_dir(work_dirs->items[i]);
        moved_find_in(root, id, directories);
    }
}

static bool is_run_of(const char *directory, const char *id)
{
    struct job_identity identity;
    struct stat status;
    if (lstat(directory, &status) < 0 || status.st_uid != getuid())
        return false;
    bool is_its = job_file_read_identity(&identity, directory, &(struct error){0}) == 0 &&
                  identity.id && text_starts(identity.id, id) &&
                  strchr("_", identity.id[strlen(id)]) && moved_is_off_node(&identity);
    job_identity_free(&identity);
    return is_its;
}

void moved_find_runs(const char *id, struct strings *directories)
{
    AUTO_STRINGS struct strings work_dirs = {0};
    moved_find_work_dirs(id, &work_dirs);
    for (size_t i = 0; i < work_dirs.count; i++) {
        AUTO_STRINGS struct strings names = {0};
        io_list_directory(work_dirs.items[i], &names);
        for (size_t n = 0; n < names.count; n++) {
            AUTO_FREE char *path = path_join(work_dirs.items[i], names.items[n]);
            if (text_starts(names.items[n], SELECTION_RUN_PREFIX) && is_run_of(path, id))
                strings_add(directories, path);
        }
    }
}

static size_t count_moved(const struct job_identity *identity, const char *place)
{
    int stem = (int)(strlen(place) - strlen(identity->node));
    size_t count = 0;
    for (size_t i = 0; i < identity->nodes.count; i++) {
        AUTO_FREE char *other = text_format("%.*s%s", stem, place, identity->nodes.items[i]);
        count += path_is_directory(other);
    }
    return count;
}

bool moved_is_partial(const char *directory)
{
    struct job_identity identity;
    struct error ignored;
    bool is_partial = job_file_read_identity(&identity, directory, &ignored) == 0 &&
                      count_moved(&identity, directory) < identity.nodes.count;
    job_identity_free(&identity);
    return is_partial;
}

bool moved_from_other_node(const char *directory)
{
    struct job_identity identity = {0};
    struct job_plan plan = {0};
    struct error ignored;
    AUTO_FREE char *place = job_file_read(&identity, &plan, directory, &ignored) == 0
                                ? rescue_dir_place(&identity, &plan)
                                : NULL;
    bool any = place && identity.has_plugin && !moved_is_off_node(&identity) &&
               count_moved(&identity, place) > 0;
    job_plan_free(&plan);
    job_identity_free(&identity);
    return any;
}
