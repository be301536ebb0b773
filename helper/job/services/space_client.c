#include "job/services/space_client.h"

#include "common/path.h"
#include "common/plugin_protocol.h"
#include "job/services/space_broker.h"
#include "rpc/control_socket.h"

#include <stdlib.h>
#include <unistd.h>

struct news {
    uint64_t added; /* to the cache */
    uint64_t ahead; /* as for space_manager_trim() */
    const struct tally *tally;
};

static struct json_object *ask_agent(struct disk_usage wanted, const struct news *news,
                                     struct error *error)
{
    AUTO_JSON struct json_object *request = json_object_new_object();
    struct json_object *asked = json_object_new_object();
    json_object_object_add(request, SPACE_REQUEST, asked);
    json_set_number(asked, "pid", (uint64_t)getpid());
    json_set_number(asked, "bytes", wanted.bytes);
    json_set_number(asked, "inodes", wanted.inodes);
    if (news) {
        json_set_number(asked, "added", news->added);
        json_set_number(asked, "ahead", news->ahead);
        json_set_flag(asked, "bounds-itself", !news->tally);
    }
    if (news && news->tally) {
        json_set_number(asked, "hits", news->tally->cache_hits);
        json_set_number(asked, "saved", news->tally->cache_bytes);
    }
    return control_ask(request, error);
}

int space_client_find_cache(struct cache *cache, struct error *error)
{
    AUTO_JSON struct json_object *reply = ask_agent((struct disk_usage){0}, NULL, error);
    *cache = (struct cache){text_copy(json_text(reply, "shelf")), json_number(reply, "limit")};
    return !reply ? -1 : cache->cache_dir ? 0 : error_set(error, "the job has no cache");
}

bool space_client_ask(struct disk_usage wanted, uint64_t added, uint64_t ahead)
{
    struct error ignored;
    AUTO_JSON struct json_object *reply = ask_agent(wanted, &(struct news){added, ahead}, &ignored);
    return reply && !json_flag(reply, "refused");
}

static struct space_manager_answer ask_for_command(void *context, struct disk_usage wanted)
{
    (void)context;
    struct error ignored;
    AUTO_JSON struct json_object *reply = ask_agent(wanted, NULL, &ignored);
    return (struct space_manager_answer){
        !json_flag(reply, "refused"),
        {json_number(reply, "bytes"), json_number(reply, "inodes")},
        json_number(reply, "reserve")};
}

/* The script has begun its work, so it can only wait. */
static double begin_wait(void *engine)
{
    AUTO_JSON struct json_object *request = json_object_new_object();
    struct error ignored;
    json_set_flag(request, SPACE_WAIT_NOTICE, true);
    json_object_put(control_ask(request, &ignored));
    return space_wait_longest(((struct engine *)engine)->settings);
}

static bool writes_to_scratch(const struct route *route, const char *stage_dir)
{
    AUTO_FREE char *existing = NULL;
    struct stat target;
    struct stat scratch;
    if (!stage_dir || route->target.scheme != SCHEME_FILE)
        return false;
    free(path_resolve(route->target.path, &existing));
    return stat(existing, &target) == 0 && stat(stage_dir, &scratch) == 0 &&
           target.st_dev == scratch.st_dev;
}

int space_client_begin(struct space_client *client, struct transfer *transfer,
                       struct engine *engine, struct error *error)
{
    const char *stage_dir = text_from_environment(STAGE_DIR_VARIABLE);
    *client = (struct space_client){0};
    AUTO_JSON struct json_object *reply = writes_to_scratch(transfer->route, stage_dir)
                                              ? ask_agent((struct disk_usage){0}, NULL, error)
                                              : NULL;
    if (!json_text(reply, "shelf"))
        return rule_option(transfer->route->rule, OPTION_CACHE)
                   ? error_set(error, "'cache' works in a staged job or under sstage run, for a "
                                      "destination in $STAGE_DIR")
                   : 0;
    if (reservation_client_init(&client->reservation_client, stage_dir, engine->memory, error) < 0)
        return -1;
    client->reservation_client.ask = ask_for_command;
    client->reservation_client.wait = &client->wait;
    space_wait_attach(&client->wait, engine, begin_wait, engine);
    client->cache_dir = text_copy(json_text(reply, "shelf"));
    return cache_hooks_begin(&client->cache_hooks, transfer, engine, &client->reservation_client,
                             (struct cache){client->cache_dir, json_number(reply, "limit")}, error);
}

void space_client_end(struct space_client *client)
{
    struct error ignored;
    if (!client->cache_dir)
        return;
    space_wait_detach(&client->wait);
    cache_hooks_end(&client->cache_hooks);
    struct news news = {client->cache_hooks.added, .tally = &client->cache_hooks.transfer->tally};
    json_object_put(ask_agent((struct disk_usage){0}, &news, &ignored));
    free(client->cache_dir);
}
