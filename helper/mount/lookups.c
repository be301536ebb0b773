#include "mount/lookups.h"

#include "mount/names.h"
#include "mount/prefetch.h"

#include <errno.h>
#include <fuse_lowlevel.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#define NANOSECONDS 1000000000
#define SECTOR_SIZE 512
#define DOTS 2U
/* A job that names the files of a long directory earns a page for this many of them. */
#define LOOKUPS_PER_PAGE 16
/* Unless their names would then take a tenth of its memory. */
#define MEMORY_PER_NAME 2000
#define NEXT_PAGE_WITHIN 500

struct name_request {
    struct request request;
    bool has_asked;
    char name[];
};

struct list_request {
    struct request request;
    size_t size;
    uint64_t offset;
    bool with_status;
};

struct stat lookups_status(const struct node *node)
{
    static _Thread_local struct stat own;
    if (!own.st_nlink)
        own = (struct stat){.st_nlink = 1, .st_uid = getuid(), .st_gid = getgid()};
    struct stat status = own;
    status.st_ino = (uintptr_t)node;
    status.st_mode = node->mode & (mode_t)(S_IFMT | ACCESSPERMS);
    status.st_size = (off_t)node->size;
    status.st_blocks = (blkcnt_t)howmany(node->size, SECTOR_SIZE);
    status.st_atim = status.st_ctim = status.st_mtim =
        (struct timespec){node->modified / NANOSECONDS, MAX(node->modified % NANOSECONDS, 0)};
    return status;
}

/* Without an inode, it tells the kernel that the name is absent. */
static struct fuse_entry_param entry_of(const struct node *node)
{
    struct fuse_entry_param entry = {.attr_timeout = LOOKUPS_TIMEOUT,
                                     .entry_timeout = LOOKUPS_TIMEOUT};
    if (node && node->mode) {
        entry.ino = (uintptr_t)node;
        entry.attr = lookups_status(node);
    }
    return entry;
}

static struct folder *enter(struct mount *mount, struct node *directory)
{
    struct folder *folder = node_folder(directory);
    if (!directory->was_read)
        prefetch_note_directory(mount, directory);
    directory->was_read = true;
    return folder;
}

/* A store's first page costs no more than one name. A file system's costs a question for each. */
static void ask_for_name(struct name_request *lookup, struct folder *folder)
{
    struct mount *mount = lookup->request.mount;
    struct node *directory = lookup->request.node;
    bool lists_first = mount->active->store ||
                       *FIRST_OF(rule_option(mount->active->route->rule, OPTION_CACHE), "");
    if (lists_first && folder->pages == 0) {
        names_load_page(mount, directory, PRIORITY_AWAITED);
        return;
    }
    lookup->has_asked = true;
    names_look_up(mount, directory, lookup->name);
    if (++folder->lookups > 1 + folder->pages * LOOKUPS_PER_PAGE && !directory->has_failed &&
        mount->tree.count < mount->active->engine->memory / MEMORY_PER_NAME)
        names_load_page(mount, directory, PRIORITY_AWAITED);
}

static void attempt_lookup(struct request *request)
{
    struct name_request *lookup = (struct name_request *)request;
    struct mount *mount = request->mount;
    struct folder *folder = enter(mount, request->node);
    const struct node *node = tree_find(&mount->tree, request->node, lookup->name);
    if (!node && (!folder->is_complete || lookup->has_asked)) {
        if (!lookup->has_asked)
            ask_for_name(lookup, folder);
        mount_wait(request);
        return;
    }
    struct fuse_entry_param entry = entry_of(node);
    pthread_mutex_unlock(mount->lock);
    fuse_reply_entry(request->kernel, &entry);
    free(lookup);
    pthread_mutex_lock(mount->lock);
}

void lookups_find(struct mount *mount, struct node *directory, struct fuse_req *kernel,
                  const char *name)
{
    size_t size = strlen(name) + 1;
    if (size > NAME_MAX + 1) {
        fuse_reply_err(kernel, ENAMETOOLONG);
        return;
    }
    struct name_request *lookup = memory_new(sizeof(*lookup) + size);
    lookup->request = (struct request){mount, directory, kernel, attempt_lookup};
    memcpy(lookup->name, name, size);
    pthread_mutex_lock(mount->lock);
    attempt_lookup(&lookup->request);
    pthread_mutex_unlock(mount->lock);
}

/* Returns the size of the entry, which is added only if that is within `room`. */
static size_t add_entry(const struct list_request *listing, uint64_t position, char *at,
                        size_t room)
{
    const struct node *directory = listing->request.node;
    const struct node *node = position >= DOTS ? directory->folder->children[position - DOTS]
                              : position == 1 && directory->parent ? directory->parent
                                                                   : directory;
    const char *name = position >= DOTS ? node->name : position == 1 ? ".." : ".";
    struct fuse_entry_param entry = entry_of(node);
    off_t next = (off_t)position + 1;
    return listing->with_status
               ? fuse_add_direntry_plus(listing->request.kernel, at, room, name, &entry, next)
               : fuse_add_direntry(listing->request.kernel, at, room, name, &entry.attr, next);
}

static void attempt_listing(struct request *request)
{
    struct list_request *listing = (struct list_request *)request;
    struct mount *mount = request->mount;
    const struct folder *folder = enter(mount, request->node);
    uint64_t end = DOTS + folder->count;
    if (listing->offset + NEXT_PAGE_WITHIN >= end)
        names_load_page(mount, request->node, PRIORITY_AWAITED);
    if (!folder->is_complete && MAX(listing->offset, DOTS) >= end) {
        mount_wait(request);
        return;
    }
    AUTO_FREE char *bytes = memory_checked(malloc(listing->size));
    size_t length = 0;
    for (uint64_t position = listing->offset; position < end; position++) {
        size_t size = add_entry(listing, position, bytes + length, listing->size - length);
        if (size > listing->size - length)
            break;
        length += size;
    }
    pthread_mutex_unlock(mount->lock);
    fuse_reply_buf(request->kernel, bytes, length);
    free(listing);
    pthread_mutex_lock(mount->lock);
}

void lookups_list(struct mount *mount, struct node *directory, struct fuse_req *kernel, size_t size,
                  uint64_t offset, bool with_status)
{
    struct list_request *listing = memory_new(sizeof(*listing));
    *listing = (struct list_request){
        {mount, directory, kernel, attempt_listing}, size, offset, with_status};
    pthread_mutex_lock(mount->lock);
    attempt_listing(&listing->request);
    pthread_mutex_unlock(mount->lock);
}
