/*
 * The target for a note in the record of an interrupted `sstage cp`. It takes in the source to
 * reach the parser, and renames a function whose name the plugin has too.
 */
#define record_open rerun_record_open
#include "job/rerun/record.c" // NOLINT(bugprone-suspicious-include)

#include "fuzz.h"

/* A session is read back as it was noted, whatever its names hold. */
void fuzz_rerun(const struct buffer *input)
{
    AUTO_SESSION struct session first = {0};
    AUTO_SESSION struct session second = {0};
    if (!read_session(input->data, &first))
        return;
    free(unfinished_file(first.name));
    struct record record = {.route = &(struct route){.target.scheme = SCHEME_FILE}, first.place};
    struct error error;
    unlink("rerun");
    journal_init(&record.journal);
    REQUIRE(journal_open(&record.journal, "rerun", &error) == 0);
    note_session(&record, first.target, first.version, first.name);
    AUTO_FREE char *note = journal_recall(&record.journal, session_key(first.target));
    REQUIRE(read_session(note, &second) && !second.url);
    REQUIRE(first.place == second.place && first.version == second.version &&
            text_equal(first.name, second.name) && text_equal(first.target, second.target));
    record_free(&record);
}
