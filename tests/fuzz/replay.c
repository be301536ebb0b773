/* Runs each target on its kept inputs, and on seeded damage to them. It needs no libFuzzer. */
#include "fuzz.h"

#include "common/io.h"

#include <glob.h>
#include <stdio.h>

#define DAMAGED_COPIES 24

/* Cuts the input short, drops a byte, or puts one of its bytes in place of another. */
static void damage(struct buffer *copy, uint64_t seed)
{
    uint64_t chance = text_hash(copy->data, copy->length, seed);
    size_t at = (chance >> 8) % copy->length;
    if (chance % 4 == 0)
        copy->length = at;
    else if (chance % 4 == 1)
        memmove(copy->data + at, copy->data + at + 1, copy->length-- - at);
    else
        copy->data[at] = copy->data[(chance >> 32) % copy->length];
}

static void replay(const char *target, const char *path)
{
    AUTO_BUFFER struct buffer input = {0};
    struct error error;
    printf("%s\n", path);
    fflush(stdout);
    REQUIRE(io_read_file(path, MIB, &input, &error) == 0 && input.length > 0);
    fuzz_run(target, input.data, input.length);
    for (uint64_t seed = 0; seed < DAMAGED_COPIES; seed++) {
        AUTO_BUFFER struct buffer copy = {0};
        buffer_add(&copy, input.data, input.length);
        damage(&copy, seed);
        fuzz_run(target, copy.data, copy.length);
    }
}

int main(void)
{
#define LIST_NAME(name) #name,
    static const char *const TARGETS[] = {FUZZ_TARGETS(LIST_NAME)};
    AUTO_FREE char *named = text_format("%s/tests/fuzz/inputs", FIRST_OF(getenv("srcdir"), "."));
    AUTO_FREE char *inputs = realpath(named, NULL);
    REQUIRE(inputs);
    fuzz_begin();
    for (size_t i = 0; i < COUNT_OF(TARGETS); i++) {
        AUTO_FREE char *pattern = text_format("%s/%s/*", inputs, TARGETS[i]);
        glob_t found;
        REQUIRE(glob(pattern, 0, NULL, &found) == 0);
        for (size_t j = 0; j < found.gl_pathc; j++)
            replay(TARGETS[i], found.gl_pathv[j]);
        globfree(&found);
    }
    return EXIT_SUCCESS;
}
