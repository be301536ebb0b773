/* The target for the lists of files=. */
#include "common/path.h"
#include "fuzz.h"
#include "plan/list_text.h"

/* No name leaves the root, and none comes twice. */
static void check_below(const struct buffer *input, const struct location *root)
{
    AUTO_BUFFER struct buffer bytes = {0};
    AUTO_STRINGS struct strings names = {0};
    buffer_add(&bytes, input->data, input->length);
    if (list_text_parse(&bytes, root, &names, &(struct error){0}) < 0)
        return;
    for (size_t i = 0; i < names.count; i++) {
        const char *name = names.items[i];
        AUTO_FREE char *cleaned = path_clean(name);
        REQUIRE(*name && *name != '/' && !path_climbs(name) && text_equal(name, cleaned));
        REQUIRE(i == 0 || list_text_compare(&names.items[i - 1], &names.items[i]) < 0);
    }
}

void fuzz_file_list(const struct buffer *input)
{
    check_below(input, &(struct location){SCHEME_FILE, NULL, "/data"});
    check_below(input, &(struct location){SCHEME_S3, "b", "data"});
    check_below(input, &(struct location){SCHEME_HTTP, "http://h", "data"});
}
