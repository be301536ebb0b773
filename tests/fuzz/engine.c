/* Targets that run the engine on names from outside, and then look for anything that escaped. */
#include "engine/engine.h"
#include "common/path.h"
#include "engine/archive/zip_end.h"
#include "fs/tree.h"
#include "fuzz.h"
#include "plan/rule_text.h"
#include "stores/s3/s3_reply.h"

#include <stdatomic.h>
#include <unistd.h>

/* From the target, "../../outside" is a file and "../.." a directory that may be written. */
#define WORLD "world"
#define OUTSIDE WORLD "/outside"
#define STAGE_DIR WORLD "/stage"
#define TARGET "target"
#define QUOTA MIB

struct quota {
    struct space_hooks space_hooks;
    _Atomic uint64_t reserved;
    _Atomic uint64_t held;
};

static int reserve(struct space_hooks *space_hooks, struct disk_usage *amount, struct error *error)
{
    struct quota *quota = (struct quota *)space_hooks;
    if (amount->bytes > QUOTA || atomic_fetch_add(&quota->reserved, amount->bytes) > QUOTA)
        return error_set(error, "no space");
    quota->held += amount->bytes + amount->inodes;
    return 0;
}

static int release(struct space_hooks *space_hooks, struct disk_usage amount, struct error *error)
{
    (void)error;
    ((struct quota *)space_hooks)->held -= amount.bytes + amount.inodes;
    return 0;
}

static void ignore_note(const char *format, ...)
{
    (void)format;
}

static enum tree_action inspect(void *filled_files, const char *path, const struct stat *status)
{
    if (text_equal(path, OUTSIDE)) {
        REQUIRE(status->st_mode == (S_IFREG | S_IRUSR | S_IWUSR) && status->st_size == 0 &&
                status->st_nlink == 1);
        return TREE_LEAVE;
    }
    REQUIRE(text_equal(path, STAGE_DIR) || path_below(STAGE_DIR "/" TARGET, path));
    REQUIRE(S_ISDIR(status->st_mode) || S_ISLNK(status->st_mode) ||
            (S_ISREG(status->st_mode) && !(status->st_mode & (S_ISUID | S_ISGID))));
    *(uint64_t *)filled_files += S_ISREG(status->st_mode) && status->st_size > 0;
    return TREE_ENTER;
}

static void stage_in(const char *text)
{
    struct error error;
    mkdir(WORLD, S_IRWXU);
    REQUIRE(mkdir(STAGE_DIR, S_IRWXU) == 0);
    fuzz_write_file(OUTSIDE, &(struct buffer){0});
    AUTO_FREE char *stage_dir = realpath(STAGE_DIR, NULL);
    struct rule rule;
    struct route route;
    REQUIRE(rule_parse(RULE_IN, text, &rule, &error) == 0);
    REQUIRE(route_init(&route, &rule, &(struct places){stage_dir, path_home()}, &error) == 0);
    struct settings settings;
    settings_init(&settings);
    settings.retries = 0;
    struct quota quota = {{reserve, release}};
    struct transfer transfer = {
        .route = &route, .scratch = stage_dir, .space_hooks = &quota.space_hooks};
    struct engine engine;
    engine_init(&engine, &settings, ignore_note);
    bool landed = engine_run(&engine, &transfer, 1, &error) == 0;
    engine_free(&engine);

    uint64_t filled_files = 0;
    tree_visit(WORLD, inspect, &filled_files);
    REQUIRE(access(OUTSIDE, F_OK) == 0 && quota.held == 0);
    REQUIRE(landed ? filled_files <= transfer.tally.files &&
                         transfer.tally.files == transfer.tally.files_found
                   : *error.text != '\0');
    REQUIRE(tree_empty(WORLD, &error) == 0);
    settings_free(&settings);
    route_free(&route);
    rule_free(&rule);
}

void fuzz_archive(const struct buffer *input)
{
    /* What follows a zip's last record does not move it. */
    uint64_t end = zip_end_find(input, 0, false);
    REQUIRE(end <= input->length && end <= zip_end_find(input, 0, true));
    REQUIRE(zip_end_find(&(struct buffer){input->data, end}, 0, false) == end);
    fuzz_write_file("archive", input);
    stage_in("archive,extract,to=" TARGET);
}

static const struct buffer *listing;

static int list(struct store *store, const char *prefix, struct page *page, struct call *call)
{
    (void)store, (void)prefix;
    int result = s3_read_page(listing, page, &call->error);
    for (size_t i = 0; i < page->count; i++) {
        page->entries[i].size = page->entries[i].size > 0;
        page->entries[i].in_parts = false;
    }
    return result;
}

static int get(struct store *store, const struct read_request *read,
               const struct receiver *receiver, struct call *call)
{
    (void)store;
    struct object object = {.size = 1};
    text_fit(object.version, sizeof(object.version), FIRST_OF(read->version, ""));
    int answer = receiver->begin ? receiver->begin(receiver->context, &object, &call->error) : 0;
    if (answer == RECEIVER_DECLINES)
        return 0;
    return answer < 0 ? -1 : receiver->write(receiver->context, "x", 1, &call->error);
}

/* The linker puts this in place of registry_open(). Other targets get the real one. */
__typeof__(registry_open) __wrap_registry_open, __real_registry_open;

struct store *__wrap_registry_open(struct registry *registry, const struct location *location,
                                   const struct rule *rule, struct error *error)
{
    static const struct store_operations OPERATIONS = {.list = list, .get = get};
    static struct store store = {&OPERATIONS};
    return listing ? &store : __real_registry_open(registry, location, rule, error);
}

/* The input is a listing from S3. Each object in it holds one byte. */
void fuzz_listing(const struct buffer *input)
{
    listing = input;
    stage_in("s3://bucket/in/,connections=1,to=" TARGET);
    listing = NULL;
}
