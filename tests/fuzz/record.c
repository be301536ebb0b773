/* The target for root's record of a job. It takes in the plugin's source to reach the parser. */
#include "../../plugin/record.c" // NOLINT(bugprone-suspicious-include)

#include "fuzz.h"

static void add_numbers(struct buffer *numbers, const char *line)
{
    for (char *rest; *(line += strspn(line, " \n")); line = rest)
        buffer_add_format(numbers, "%llu ", strtoull(line, &rest, 10));
}

/* A record that is accepted means exactly what it says: no number wraps round to root's uid. */
void fuzz_record(const struct buffer *input)
{
    struct record record = RECORD_EMPTY;
    if (parse(&record, input->data)) {
        AUTO_BUFFER struct buffer written = {0};
        AUTO_BUFFER struct buffer before = {0};
        AUTO_BUFFER struct buffer after = {0};
        struct error error;
        unlink("record");
        REQUIRE(write_record(&record, "record") == 0 &&
                io_read_file("record", GIB, &written, &error) == 0);
        add_numbers(&before, input->data);
        add_numbers(&after, written.data);
        REQUIRE(text_equal(before.data, after.data));
    }
    record_close(&record);
}
