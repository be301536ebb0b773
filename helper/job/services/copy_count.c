#include "job/services/copy_count.h"

#include "common/path.h"
#include "common/plugin_protocol.h"
#include "rpc/control_socket.h"

#define REQUEST "copied"

static bool is_in_stage_dir(const struct location *location, const char *stage_dir)
{
    if (location->scheme != SCHEME_FILE)
        return false;
    AUTO_FREE char *root = path_resolve(stage_dir, NULL);
    AUTO_FREE char *path = path_resolve(location->path, NULL);
    return path_below(root, path);
}

void copy_count_tell_agent(const struct transfer *transfer)
{
    const char *stage_dir = text_from_environment(STAGE_DIR_VARIABLE);
    const struct route *route = transfer->route;
    const struct tally *tally = &transfer->tally;
    if (!stage_dir || (tally->files == 0 && tally->bytes == 0))
        return;
    bool is_input = transfer->receiver || route->source.scheme != SCHEME_FILE ||
                    is_in_stage_dir(&route->target, stage_dir);
    if (is_input && is_in_stage_dir(&route->source, stage_dir))
        return;
    AUTO_JSON struct json_object *request = json_object_new_object();
    struct error ignored;
    json_set_text(request, REQUEST, is_input ? "in" : "out");
    json_set_number(request, "files", tally->files);
    json_set_number(request, "bytes", tally->bytes);
    json_object_put(control_ask(request, &ignored));
}

int copy_count_answer(struct job *job, struct json_object *request, struct error *error)
{
    if (!json_text(request, REQUEST))
        return 1;
    if (job->host.ask_leader) {
        AUTO_JSON struct json_object *reply =
            job->host.ask_leader(job->host.leader_context, request, error);
        return reply ? 0 : -1;
    }
    bool is_input = text_equal(json_text(request, REQUEST), "in");
    uint64_t bytes = json_number(request, "bytes");
    journal_add(&job->journal, is_input ? FIELD_IN_FILES : FIELD_COPIED_OUT_FILES,
                json_number(request, "files"));
    journal_add(&job->journal, is_input ? FIELD_IN_BYTES : FIELD_COPIED_OUT_BYTES, bytes);
    journal_add(&job->journal, FIELD_IN_UNTIMED, is_input ? bytes : 0);
    return 0;
}
