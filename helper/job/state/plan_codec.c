#include "job/state/plan_codec.h"

#include "common/plugin_protocol.h"
#include "common/units.h"
#include "net/base64.h"
#include "plan/plan_json.h"

#include <stdlib.h>
#include <string.h>
#include <zlib.h>

#define LARGEST_PLAN (16 * MIB)
#define LARGEST_DEFLATED (PLAN_SIZE_LIMIT / 4 * 3)

char *plan_codec_pack(const struct plan *plan, struct error *error)
{
    AUTO_JSON struct json_object *json = plan_to_json(plan);
    const char *line = json_line(json);
    size_t length = strlen(line);
    if (length <= PLAN_SIZE_LIMIT)
        return text_copy(line);
    uLongf capacity = LARGEST_DEFLATED - 64;
    AUTO_FREE Bytef *deflated = memory_new(capacity);
    if (length > LARGEST_PLAN ||
        compress2(deflated, &capacity, (const Bytef *)line, length, Z_BEST_COMPRESSION) != Z_OK) {
        error_set(error,
                  "the plan is too large for Slurm to carry: its %s do not compress to the limit "
                  "of %d bytes; use directories, globs or --stage-tasks for fewer rules",
                  units_size(length).text, LARGEST_DEFLATED);
        return NULL;
    }
    AUTO_FREE char *encoded = base64_encode(deflated, capacity);
    return text_format("{\"size\":%zu,\"zlib\":\"%s\"}", length, encoded);
}

int plan_codec_unpack(const char *text, struct plan *plan, struct error *error)
{
    AUTO_JSON struct json_object *outer = json_parse(text, "the plan", error);
    const char *encoded = json_text(outer, "zlib");
    if (!encoded)
        return outer ? plan_from_json(outer, plan, error) : -1;
    uLongf length = json_number(outer, "size") <= LARGEST_PLAN ? json_number(outer, "size") : 0;
    AUTO_FREE char *line = memory_new(length + 1);
    AUTO_BUFFER struct buffer deflated = {0};
    if (!base64_decode(encoded, strlen(encoded), &deflated) ||
        uncompress((Bytef *)line, &length, (const Bytef *)deflated.data, deflated.length) != Z_OK)
        return error_set(error, "the plan is damaged");
    AUTO_JSON struct json_object *json = json_parse(line, "the plan", error);
    return json ? plan_from_json(json, plan, error) : -1;
}
