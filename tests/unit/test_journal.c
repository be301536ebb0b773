#include "common/io.h"
#include "job/journal/journal.h"
#include "unit.h"

#include <unistd.h>

static char path[] = "journal-XXXXXX";

static int open_holding(struct journal *journal, const char *lines, struct error *error)
{
    if (lines) {
        text_fit(path, sizeof(path), "journal-XXXXXX");
        AUTO_CLOSE int fd = mkstemp(path);
        assert_int_equal(io_write(fd, lines, strlen(lines)), 0);
    }
    journal_init(journal);
    return journal_open(journal, path, error);
}

static void discard(struct journal *journal)
{
    journal_close(journal);
    unlink(path);
}

TEST(what_one_process_recorded_the_next_one_knows)
{
    struct journal journal;
    struct error error;
    assert_int_equal(open_holding(&journal, "", &error), 0);
    journal_set(&journal, FIELD_VERDICT, VERDICT_SUCCESS);
    journal_remember(&journal, 5, "upload id");
    for (uint64_t i = 0; i < 10000; i++)
        journal_put(&journal, TABLE_DELIVERED, text_hash(&i, sizeof(i), 0), i + 2);
    journal_close(&journal);

    assert_int_equal(open_holding(&journal, NULL, &error), 0);
    assert_int_equal(journal_field(&journal, FIELD_VERDICT), VERDICT_SUCCESS);
    assert_text(journal_recall(&journal, 5), "upload id");
    for (uint64_t i = 0; i < 10000; i++)
        assert_int_equal(journal_get(&journal, TABLE_DELIVERED, text_hash(&i, sizeof(i), 0)),
                         i + 2);
    discard(&journal);
}

/* Kept outputs hold journals like this one. It must stay readable. */
TEST(after_a_reboot_only_whole_rules_are_believed)
{
    struct journal journal;
    struct error error;
    assert_int_equal(
        open_holding(&journal, "J 1 0\nF 1 2\nI 10 14\nD 20 24\nN 5 id\nR 0 1\nR 1 1", &error), 0);
    assert_int_equal(journal_field(&journal, FIELD_VERDICT), VERDICT_SUCCESS);
    assert_int_equal(journal_get(&journal, TABLE_INPUTS, 0x10), 0x14);
    assert_int_not_equal(journal_get(&journal, TABLE_DELIVERED, 0x20), 0x24);
    assert_null(journal_recall(&journal, 5));
    assert_true(journal_get(&journal, TABLE_RULES, 0));
    assert_false(journal_get(&journal, TABLE_RULES, 1));
    discard(&journal);
}

TEST(a_journal_has_one_owner_at_a_time)
{
    struct journal first;
    struct journal second;
    struct error error;
    assert_int_equal(open_holding(&first, "", &error), 0);
    assert_refused(open_holding(&second, NULL, &error), &error, "another sstage");
    journal_close(&second);
    discard(&first);
}

TEST(a_journal_from_a_newer_version_is_refused)
{
    struct journal journal;
    struct error error;
    assert_refused(open_holding(&journal, "J 63 0\n", &error), &error, "newer");
    discard(&journal);
}

TEST(each_field_has_one_owner)
{
    unsigned rows[FIELD_COUNT] = {0};
    for (size_t i = 0; i < FIELD_COUNT; i++)
        rows[FIELD_OWNERS[i].field]++;
    for (size_t i = 0; i < FIELD_COUNT; i++)
        assert_int_equal(rows[i], 1);
}

RUN_TESTS(cmocka_unit_test(each_field_has_one_owner),
          cmocka_unit_test(what_one_process_recorded_the_next_one_knows),
          cmocka_unit_test(after_a_reboot_only_whole_rules_are_believed),
          cmocka_unit_test(a_journal_has_one_owner_at_a_time),
          cmocka_unit_test(a_journal_from_a_newer_version_is_refused))
