/* The target for the records of a task's spool. */
#include "fuzz.h"
#include "stores/spool/spool_index.h"

#include <sys/stat.h>

#define TASK "spool/task"

/* Writes out what a listing would show, which is in order and can be found by its key. */
static void rewrite(const struct buffer *records, struct buffer *listed)
{
    struct error error;
    fuzz_write_file(TASK "/" SPOOL_RECORDS "/one", records);
    struct spool_index *index = spool_index_new(TASK);
    REQUIRE(spool_index_refresh(index, &error) == 0);
    AUTO_FREE char *from = text_copy("");
    for (const struct spool_entry *entry; (entry = spool_index_first_from(index, from));) {
        REQUIRE(strcmp(entry->key, from) >= 0 && spool_index_find(index, entry->key) == entry);
        REQUIRE(spool_index_plain_key(entry) <= strchr(entry->key, '\0'));
        spool_index_format(entry, listed);
        text_replace(&from, text_format("%s\1", entry->key));
    }
    spool_index_free(index);
}

/* Whatever a file ends with, a record that is added to it counts, and the rest stay as they were.
 */
void fuzz_spool(const struct buffer *input)
{
    AUTO_BUFFER struct buffer records = {0};
    AUTO_BUFFER struct buffer added = {0};
    AUTO_BUFFER struct buffer first = {0};
    AUTO_BUFFER struct buffer second = {0};
    mkdir("spool", S_IRWXU);
    mkdir(TASK, S_IRWXU);
    mkdir(TASK "/" SPOOL_RECORDS, S_IRWXU);
    spool_index_format(&(struct spool_entry){(char *)"ffffffffffffffff/last",
                                             .version = (char *)"1", .sequence = UINT64_MAX},
                       &added);
    buffer_add(&records, input->data, input->length);
    buffer_add_text(&records, added.data);
    rewrite(&records, &first);
    rewrite(&first, &second);
    REQUIRE(strstr(buffer_text(&first), added.data) && text_equal(first.data, second.data));
}
