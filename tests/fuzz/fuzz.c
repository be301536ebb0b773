#include "fuzz.h"

#include "common/io.h"
#include "common/path.h"
#include "fs/tree.h"

#include <stdio.h>
#include <unistd.h>

static char *directory;

void fuzz_fail(const char *file, int line, const char *property)
{
    fprintf(stderr, "%s:%d: this does not hold: %s\n", file, line, property);
    abort();
}

static void remove_directory(void)
{
    struct error ignored;
    tree_empty(directory, &ignored);
    rmdir(directory);
}

void fuzz_begin(void)
{
    AUTO_FREE char *name =
        path_join(FIRST_OF(text_from_environment("TMPDIR"), "/tmp"), "sstage-fuzz.XXXXXX");
    REQUIRE(mkdtemp(name) && chdir(name) == 0);
    directory = getcwd(NULL, 0);
    atexit(remove_directory);
    clearenv();
    setenv("HOME", directory, 1);
    setenv("SLURM_CONF", "/dev/null", 1);
}

void fuzz_run(const char *target, const void *bytes, size_t length)
{
    static const struct {
        const char *name;
        void (*run)(const struct buffer *input);
    } TARGETS[] = {
#define LIST_TARGET(name) {#name, fuzz_##name},
        FUZZ_TARGETS(LIST_TARGET)};
    size_t index = 0;
    while (index < COUNT_OF(TARGETS) && !text_equal(TARGETS[index].name, target))
        index++;
    REQUIRE(index < COUNT_OF(TARGETS));
    /* With no room to spare, so that a read past the end is seen. */
    AUTO_FREE char *copy = memory_new(length + 1);
    memcpy(copy, bytes, length);
    TARGETS[index].run(&(struct buffer){copy, length});
}

struct buffer fuzz_split_line(const struct buffer *input, char **line)
{
    *line = text_slice(input->data, strcspn(input->data, "\n"));
    size_t taken = strlen(*line) + (strlen(*line) < input->length);
    return (struct buffer){input->data + taken, input->length - taken};
}

void fuzz_write_file(const char *path, const struct buffer *content)
{
    struct error error;
    /* Replacing a file makes ext4 write it to the disk. */
    unlink(path);
    REQUIRE(io_save_file(path, content->data, content->length, &error) == 0);
}
