#include "common/units.h"
#include "job/stage_in/split.h"
#include "unit.h"

static void add(struct buffer *records, enum entry_kind kind, const char *name, uint64_t size)
{
    manifest_add(records, &(struct manifest_entry){.kind = kind, .size = size, .name = name});
}

/* The names in a rule's roster, each followed by a semicolon; NULL if it has none. */
static char *names_in(const struct buffer *sections, size_t rule)
{
    struct manifest manifests[3] = {0};
    split_read(sections, manifests, COUNT_OF(manifests));
    if (!manifests[rule].records)
        return NULL;
    AUTO_BUFFER struct buffer names = {0};
    for (struct manifest_entry entry; manifest_next(&manifests[rule], &entry);)
        buffer_add_format(&names, "%s;", entry.name);
    return text_copy(buffer_text(&names));
}

static void assert_split(const struct buffer *records, size_t first_node, const char *const *hands)
{
    struct split deal;
    split_init(&deal, 3);
    split_split(&deal, 1, records, first_node);
    for (size_t node = 0; node < 3; node++)
        assert_text(names_in(&deal.own[node], 1), hands[node]);
    split_free(&deal);
}

TEST(the_largest_file_goes_to_the_lightest_node)
{
    AUTO_BUFFER struct buffer records = {0};
    add(&records, ENTRY_FILE, "d", 2 * MIB);
    add(&records, ENTRY_FILE, "a", 9 * MIB);
    add(&records, ENTRY_FILE, "e", 1 * MIB);
    add(&records, ENTRY_FILE, "c", 4 * MIB);
    add(&records, ENTRY_FILE, "b", 5 * MIB);
    assert_split(&records, 0, (const char *[]){"a;", "b;e;", "c;d;"});
}

TEST(empty_files_are_spread_too_whatever_their_order)
{
    AUTO_BUFFER struct buffer records = {0};
    for (char name[] = "f"; *name >= 'a'; --*name)
        add(&records, ENTRY_FILE, name, 0);
    assert_split(&records, 0, (const char *[]){"a;d;", "b;e;", "c;f;"});
}

TEST(a_node_without_files_still_gets_the_directory)
{
    AUTO_BUFFER struct buffer records = {0};
    add(&records, ENTRY_FILE, "a", 1);
    assert_split(&records, 1, (const char *[]){";", "a;", ";"});
    add(&records, ENTRY_DIRECTORY, "empty", 0);
    assert_split(&records, 0, (const char *[]){"a;empty;", "empty;", "empty;"});
}

TEST(a_single_file_goes_to_one_node_and_leaves_the_others_nothing)
{
    AUTO_BUFFER struct buffer records = {0};
    assert_split(&records, 0, (const char *[]){"", "", ""});
    add(&records, ENTRY_FILE, "", 1);
    assert_split(&records, 0, (const char *[]){";", "", ""});
}

TEST(sections_are_read_by_rule_and_a_cut_one_is_ignored)
{
    AUTO_BUFFER struct buffer records = {0};
    add(&records, ENTRY_FILE, "a", 1);
    struct split deal;
    split_init(&deal, 2);
    split_to_all(&deal, 0, &records);
    split_to_all(&deal, 2, &records);
    assert_text(names_in(&deal.shared, 1), NULL);
    assert_text(names_in(&deal.shared, 2), "a;");
    buffer_truncate(&deal.shared, deal.shared.length - 1);
    assert_text(names_in(&deal.shared, 0), "a;");
    assert_text(names_in(&deal.shared, 2), NULL);
    split_free(&deal);
}

RUN_TESTS(cmocka_unit_test(the_largest_file_goes_to_the_lightest_node),
          cmocka_unit_test(empty_files_are_spread_too_whatever_their_order),
          cmocka_unit_test(a_node_without_files_still_gets_the_directory),
          cmocka_unit_test(a_single_file_goes_to_one_node_and_leaves_the_others_nothing),
          cmocka_unit_test(sections_are_read_by_rule_and_a_cut_one_is_ignored))
