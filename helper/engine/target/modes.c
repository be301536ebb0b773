#include "engine/target/modes.h"

#include "fs/acl.h"

#define EXECUTE_BITS (S_IXUSR | S_IXGRP | S_IXOTH)
#define READ_BITS (S_IRUSR | S_IRGRP | S_IROTH)

/* New archives, and objects that were not executable, have none and get the default. */
static bool has_mode(const struct item *item)
{
    return item->is_from_archive || item->object_mode ||
           (item->active->source->is_file_system && !item->entry.is_archive);
}

static mode_t mode_of(const struct item *item)
{
    /* Whoever wrote an object must not open its copy to everybody's writes, or close it to us. */
    mode_t mode = item->object_mode ? (item->object_mode & ~(mode_t)S_IWOTH) | S_IRUSR
                                    : item->entry.status.st_mode;
    return (mode & ACCESSPERMS) | (item->active->transfer->scratch ? S_IRUSR | S_IWUSR : 0);
}

/* 0 unless the target's directory decides. */
static mode_t mode_for_acl(const struct item *item)
{
    return item->has_default_acl ? acl_file_mode(mode_of(item)) : 0;
}

mode_t modes_at_first(const struct item *item)
{
    if (!has_mode(item))
        return DEFFILEMODE;
    return (mode_for_acl(item) ?: mode_of(item)) | S_IRUSR | S_IWUSR;
}

/* An ACL, or the file that is replaced, must not decide whether this one is a program. */
static mode_t with_execute_bits(mode_t mode, mode_t original)
{
    if (!(original & EXECUTE_BITS))
        return mode & ~(mode_t)EXECUTE_BITS;
    return mode & S_IXUSR ? mode : mode | ((mode & READ_BITS) >> 2 & original);
}

static bool takes_mode(const struct item *item, mode_t *mode)
{
    struct transfer *transfer = item->active->transfer;
    struct stat old;
    if (!item->may_find_file || !transfer->hooks || !transfer->hooks->keeps_mode ||
        !transfer->hooks->keeps_mode(transfer, &item->entry) ||
        lstat(item->entry.target, &old) < 0 || !S_ISREG(old.st_mode))
        return false;
    *mode = old.st_mode & ACCESSPERMS;
    return true;
}

int modes_settle(const struct item *item, int fd, const struct stat *status)
{
    mode_t present = status->st_mode & ALLPERMS;
    mode_t old;
    bool replaces = item->has_default_acl && acl_take_over(fd, item->entry.target, &old);
    mode_t wanted = replaces ? old : present;
    if (!item->has_default_acl && takes_mode(item, &old))
        wanted = with_execute_bits(old, mode_of(item));
    else if (has_mode(item))
        wanted = mode_for_acl(item) ? with_execute_bits(wanted, mode_of(item)) : mode_of(item);
    /* Most files were made with their mode, and on a network each change is a round trip. */
    if (wanted == present && !replaces)
        return 0;
    return fchmod(fd, wanted) < 0 ? -1 : 1;
}
