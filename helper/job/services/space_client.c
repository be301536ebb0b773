#include "job/services/space_client.h"

#include "common/plugin_protocol.h"
#include "common/path.h"
#include "rpc/control_socket.h"
#include "job/services/space_broker.h"

#include <stdlib.h>
#include <unistd.h>

static struct json_object *ask_agent(struct amount wanted, const struct keeping *finished,
                                     struct error *error)
{
    AUTO_JSON struct json_object *request = json_object_new_object();
    struct json_object *asked = json_object_new_object();
    json_object_object_add(request, SPACE_REQUEST, asked);
    json_set_number(asked, "pid", (uint64_t)getpid());
    json_set_number(asked, "bytes", wanted.bytes);
    json_set_number(asked, "inodes", wanted.inodes);
    if (finished) {
        json_set_number(asked, "added", finished->added);
        json_set_number(asked, "hits", finished->transfer->tally.cache_hits);
        json_set_number(asked, "saved", finished->transfer->tally.cache_bytes);
    }
    return control_ask(request, error);
}

static struct room_answer ask_for_command(void *context, struct amount wanted)
{
    (void)context;
    struct error ignored;
    AUTO_JSON struct json_object *reply = ask_agent(wanted, NULL, &ignored);
    return (struct room_answer){!json_flag(reply, "refused"),
                                {json_number(reply, "bytes"), json_number(reply, "inodes")},
                                json_number(reply, "reserve")};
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

int space_borrow(struct space_loan *loan, struct transfer *transfer, struct engine *engine,
                 struct error *error)
{
    const char *stage_dir = text_from_environment(STAGE_DIR_VARIABLE);
    *loan = (struct space_loan){0};
    AUTO_JSON struct json_object *reply = writes_to_scratch(transfer->route, stage_dir)
                                              ? ask_agent((struct amount){0}, NULL, error)
                                              : NULL;
    if (!json_text(reply, "shelf"))
        return rule_option(transfer->route->rule, OPTION_CACHE)
                   ? error_set(error, "'cache' works in a staged job or under sstage run, for a "
                                      "destination in $STAGE_DIR")
                   : 0;
    if (allowance_init(&loan->allowance, stage_dir, engine->memory, error) < 0)
        return -1;
    loan->allowance.ask = ask_for_command;
    loan->shelf = text_copy(json_text(reply, "shelf"));
    return keeping_begin(&loan->keeping, transfer, engine, &loan->allowance,
                         (struct cache){loan->shelf, json_number(reply, "limit")}, error);
}

void space_repay(struct space_loan *loan)
{
    struct error ignored;
    if (!loan->shelf)
        return;
    keeping_end(&loan->keeping);
    json_object_put(ask_agent((struct amount){0}, &loan->keeping, &ignored));
    free(loan->shelf);
}
