#include "engine/source/vanished.h"

#include "common/clock.h"
#include "common/path.h"
#include "common/text_set.h"

#include <fcntl.h>
#include <pthread.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

/* More than this from one place are not temporary files, and nor is a directory older than this. */
#define MOST_LOST 16
#define TEMPORARY_SECONDS 60
/* File times lag behind the clock by up to this much. */
#define TICK 0.02

struct place {
    char *name;
    bool was_listed;
    bool is_old;
    ino_t inode;
    double listed_at;
    size_t lost;
};

struct vanished {
    const char *path;
    struct stat root;
    pthread_mutex_t lock;
    void *places;
    struct strings names;
    struct text_set known; /* packing may start again, and miss a name twice */
};

struct vanished *vanished_new(const char *path, const struct stat *status)
{
    struct vanished *vanished = memory_new(sizeof(*vanished));
    *vanished = (struct vanished){path, *status, PTHREAD_MUTEX_INITIALIZER};
    return vanished;
}

static int compare(const void *left, const void *right)
{
    return strcmp(((const struct place *)left)->name, ((const struct place *)right)->name);
}

static struct place *find_place(struct vanished *vanished, const char *name)
{
    struct place **found = tfind(&(struct place){.name = (char *)name}, &vanished->places, compare);
    if (found)
        return *found;
    struct place *place = memory_new(sizeof(*place));
    place->name = text_copy(name);
    memory_checked(tsearch(place, &vanished->places, compare));
    return place;
}

void vanished_watch(struct vanished *vanished, const char *name, const struct dirent *child,
                    const struct stat *parent)
{
    pthread_mutex_lock(&vanished->lock);
    struct place *place = find_place(vanished, name);
    place->was_listed = true;
    place->inode = child->d_ino;
    place->listed_at = clock_wall();
    /* Making it changed its parent, and asking for its own age would slow the listing down. */
    place->is_old = (double)parent->st_ctime < place->listed_at - TEMPORARY_SECONDS;
    pthread_mutex_unlock(&vanished->lock);
}

void vanished_add(struct vanished *vanished, const char *name)
{
    pthread_mutex_lock(&vanished->lock);
    if (text_set_add(&vanished->known, name))
        strings_add(&vanished->names, name);
    pthread_mutex_unlock(&vanished->lock);
}

/* A new directory may have been given the inode of one that was removed. */
static bool was_made_since(DIR *listing, const char *name, double time)
{
    struct statx status;
    if (statx(dirfd(listing), name, AT_SYMLINK_NOFOLLOW, STATX_BTIME, &status) < 0)
        return true;
    return (status.stx_mask & STATX_BTIME) &&
           (double)status.stx_btime.tv_sec + status.stx_btime.tv_nsec / 1e9 > time - TICK;
}

static bool was_renamed(const struct place *place, const char *path)
{
    AUTO_FREE char *parent = path_parent(path);
    DIR *listing = opendir(parent);
    if (!listing)
        return false;
    bool has_own_name = false;
    bool has_other_name = false;
    for (const struct dirent *child; (child = readdir(listing));) {
        if (child->d_ino != place->inode)
            continue;
        if (text_equal(child->d_name, path_name(path)))
            has_own_name = true;
        else if (!has_other_name)
            has_other_name = !was_made_since(listing, child->d_name, place->listed_at);
    }
    closedir(listing);
    return has_other_name && !has_own_name;
}

static int refuse(const char *path, const char *what, struct error *error)
{
    return error_set(error,
                     "%s %s while it was read, so the copy is incomplete; try again when "
                     "nothing changes it, or leave out what does with exclude=",
                     path, what);
}

/* Counts the loss against the highest directory that is gone, or else the one that held it. */
static int judge_loss(struct vanished *vanished, const char *name, struct error *error)
{
    const char *root = vanished->path;
    AUTO_FREE char *blamed =
        find_place(vanished, name)->was_listed ? text_copy(name) : path_parent(name);
    bool is_gone = false;
    for (AUTO_FREE char *above = text_copy(blamed); *above;
         text_replace(&above, path_parent(above))) {
        AUTO_FREE char *path = path_join(root, above);
        if (path_is_directory(path))
            break;
        text_replace(&blamed, text_copy(above));
        is_gone = true;
    }
    struct place *place = find_place(vanished, blamed);
    AUTO_FREE char *path = path_join(root, blamed);
    if (place->lost++ == 0 && place->was_listed && was_renamed(place, path))
        return refuse(path, "was renamed", error);
    if (is_gone && (place->lost > MOST_LOST || place->is_old || !place->was_listed))
        return refuse(path, "was moved or removed", error);
    return place->lost > MOST_LOST ? refuse(path, "lost many of its files", error) : 0;
}

const struct strings *vanished_judge(struct vanished *vanished, struct error *error)
{
    struct stat now;
    /* An automounter may have given the same directory another device number. */
    if (stat(vanished->path, &now) < 0 || text_set_contains(&vanished->known, "") ||
        (now.st_dev == vanished->root.st_dev && now.st_ino != vanished->root.st_ino)) {
        refuse(vanished->path, "was renamed or removed", error);
        return NULL;
    }
    for (size_t i = 0; i < vanished->names.count; i++)
        if (judge_loss(vanished, vanished->names.items[i], error) < 0)
            return NULL;
    return &vanished->names;
}

static void free_place(void *place)
{
    free(((struct place *)place)->name);
    free(place);
}

void vanished_free(struct vanished *vanished)
{
    if (!vanished)
        return;
    tdestroy(vanished->places, free_place);
    strings_free(&vanished->names);
    text_set_free(&vanished->known, free);
    pthread_mutex_destroy(&vanished->lock);
    free(vanished);
}
