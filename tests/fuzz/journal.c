/* The target for a job's journal. */
#include "job/journal/journal.h"

#include "fuzz.h"

#define KEY 0x1234

static bool open_journal(struct journal *journal)
{
    struct error error;
    journal_init(journal);
    bool opened = journal_open(journal, "journal", &error) == 0;
    REQUIRE(opened || strstr(error.text, "newer"));
    return opened;
}

/* However the last writer ended, what the next one adds is read back, and nothing else changes. */
void fuzz_journal(const struct buffer *input)
{
    struct journal journal;
    uint64_t fields[FIELD_COUNT];
    fuzz_write_file("journal", input);
    if (!open_journal(&journal)) {
        journal_close(&journal);
        return;
    }
    journal_add(&journal, FIELD_OUT_FILES, 1);
    journal_put(&journal, TABLE_DELIVERED, KEY, 7);
    journal_remember(&journal, KEY, "a note");
    for (enum field field = 0; field < FIELD_COUNT; field++)
        fields[field] = journal_field(&journal, field);
    uint64_t first_rule = journal_get(&journal, TABLE_RULES, 0);
    size_t inputs = journal_count(&journal, TABLE_INPUTS);
    journal_close(&journal);

    REQUIRE(open_journal(&journal));
    AUTO_FREE char *note = journal_recall(&journal, KEY);
    for (enum field field = 0; field < FIELD_COUNT; field++)
        REQUIRE(journal_field(&journal, field) == fields[field]);
    REQUIRE(journal_count(&journal, TABLE_INPUTS) == inputs);
    REQUIRE(journal_get(&journal, TABLE_RULES, 0) == first_rule);
    REQUIRE(journal_get(&journal, TABLE_DELIVERED, KEY) == 7 && text_equal(note, "a note"));
    journal_close(&journal);
}
