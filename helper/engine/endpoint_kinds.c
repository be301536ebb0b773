#include "engine/endpoint_kinds.h"

#include "common/path.h"
#include "engine/move/copy.h"
#include "engine/move/download.h"
#include "engine/move/stream_writer.h"
#include "engine/move/to_receiver.h"
#include "engine/move/upload.h"
#include "engine/source/listing.h"
#include "engine/source/walk.h"
#include "engine/target/atomic_write.h"
#include "engine/target/target_tree.h"
#include "fs/link_text.h"

#include <fcntl.h>
#include <unistd.h>

#define SAMPLE_NAME "sstage-write-check"
#define NEEDS_DECRYPT "which need kms:Decrypt on the bucket's key"

/* An output need not exist yet, so unless these say so it may turn out to be either. */
static bool must_be_file(const struct route *route)
{
    return route->rule->kind == RULE_DONE || rule_option(route->rule, OPTION_PACK);
}

static bool must_be_directory(const struct route *route)
{
    return !must_be_file(route) && route->selection.must_be_directory;
}

static int try_upload(struct active_transfer *active, const char *key, struct error *error)
{
    struct retry retry;
    active_retry_init(&retry, active, "write to", active->directory_target);
    RETRYING(retry, active->store->operations->try_write(active->store, key, &retry.call));
    if (retry.result < 0 || !active->store->denies_parts || active->route->rule->kind == RULE_DONE)
        return retry_result(&retry, error);
    AUTO_FREE char *url = location_url(&active->route->target, key);
    if (rule_option(active->route->rule, OPTION_PACK))
        return error_set(error, "cannot write to %s: pack uploads in parts, " NEEDS_DECRYPT, url);
    active->engine->note("%s: files will go whole, and none above 5 GiB can go: parts are "
                         "denied, " NEEDS_DECRYPT,
                         url);
    return 0;
}

static int check_directory(const char *path, struct error *error)
{
    AUTO_FREE char *existing = NULL;
    free(path_resolve(path, &existing));
    errno = ENOTDIR;
    if (!path_is_directory(existing) || faccessat(AT_FDCWD, existing, W_OK | X_OK, AT_EACCESS) < 0)
        return error_system(error, "cannot write to %s", path);
    return 0;
}

static int check_store(struct active_transfer *active, struct error *error)
{
    if (!must_be_directory(active->route)) {
        if (try_upload(active, active->file_target, error) == 0)
            return 0;
        if (must_be_file(active->route) || error->kind != ERROR_DENIED)
            return -1;
    }
    AUTO_FREE char *inside = path_join(active->directory_target, SAMPLE_NAME);
    return try_upload(active, inside, error);
}

static int check_file_system(struct active_transfer *active, struct error *error)
{
    if (must_be_file(active->route) && path_is_directory(active->file_target))
        return error_set(error, "%s is a directory, where a file should go", active->file_target);
    if (must_be_directory(active->route) || path_is_directory(active->directory_target))
        return check_directory(active->directory_target, error);
    AUTO_FREE char *file = link_text_follow(active->file_target);
    AUTO_FREE char *parent = path_parent(file);
    return check_directory(parent, error) < 0 ? error_prefix(error, "%s", active->file_target) : 0;
}

static void write_to_file_system(struct item *item)
{
    if (item->entry.kind == ENTRY_FILE)
        item->active->source->fetch(item);
    else
        atomic_write_make_special(item);
}

const struct sink_operations *sink_for(const struct transfer *transfer)
{
    static const struct sink_operations FILES = {.is_file_system = true,
                                                 .check_writable = check_file_system,
                                                 .write = write_to_file_system,
                                                 .open_stream = stream_writer_open_file,
                                                 .open = target_tree_open,
                                                 .expect_directory = target_tree_expect_directory,
                                                 .expect_link_replaced =
                                                     target_tree_expect_link_replaced,
                                                 .enter_directory = target_tree_enter,
                                                 .finish = target_tree_finish};
    static const struct sink_operations STORE = {.check_writable = check_store,
                                                 .write = upload_item,
                                                 .open_stream = stream_writer_open_object};
    static const struct sink_operations RECEIVER = {.write = to_receiver_item};
    return transfer->receiver                              ? &RECEIVER
           : transfer->route->target.scheme == SCHEME_FILE ? &FILES
                                                           : &STORE;
}

const struct source_operations *source_for(const struct location *location)
{
    static const struct source_operations FILES = {
        .is_file_system = true, .list = walk_source, .inspect = walk_inspect, .fetch = copy_item};
    static const struct source_operations STORE = {
        .list = listing_source, .describe = download_describe, .fetch = download_item};
    return location->scheme == SCHEME_FILE ? &FILES : &STORE;
}
