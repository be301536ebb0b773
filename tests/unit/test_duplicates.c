#include "job/changes/duplicates.h"
#include "unit.h"

#define NODES 3

/* A letter for each node: s sends, y yields; capitals are also compared by content, # by size. */
static char *settle(const struct candidate *staked)
{
    struct duplicates claims;
    duplicates_init(&claims, NODES);
    for (uint32_t node = NODES; node-- > 0;) {
        AUTO_BUFFER struct buffer manifest = {0};
        buffer_add(&manifest, &staked[node], sizeof(*staked));
        duplicates_add(&claims, node, &manifest);
    }
    duplicates_settle(&claims);
    struct buffer outcome = {0};
    for (size_t node = 0; node < NODES; node++) {
        const struct buffer *contested = &claims.contested[node];
        struct candidate claim = {0};
        memcpy(&claim, buffer_text(contested), contested->length);
        const char *letters = contested->length == 0 ? "sy" : claim.size > 0 ? "SY" : "##";
        buffer_add_char(&outcome, letters[claims.yielded[node].length > 0]);
    }
    duplicates_free(&claims);
    return buffer_take(&outcome);
}

TEST(each_node_sends_what_it_alone_has)
{
    assert_text(settle((struct candidate[]){{1, 5}, {2, 5}, {3, 5}}), "sss");
}

TEST(copies_are_read_only_if_their_sizes_agree)
{
    assert_text(settle((struct candidate[]){{1, 5}, {2, 5}, {1, 5}}), "SsY");
    assert_text(settle((struct candidate[]){{1, 5}, {1, 5}, {1, 6}}), "###");
}

TEST(unchanged_inputs_yield_without_a_comparison)
{
    struct candidate input = {1, 5, .rank = RANK_INPUT};
    assert_text(settle((struct candidate[]){input, input, input}), "syy");
    assert_text(settle((struct candidate[]){input, {1, 9}, input}), "ysy");
    assert_text(settle((struct candidate[]){input, {1, 9}, {1, 9}}), "ySY");
}

TEST(a_copy_that_was_pushed_is_not_sent_again_by_another_node)
{
    struct candidate written = {1, 5, .rank = RANK_WRITTEN};
    assert_text(settle((struct candidate[]){written, written, {1, 5, .rank = RANK_DELIVERED}}),
                "YYS");
}

TEST(a_removal_beats_an_unchanged_input_and_yields_to_a_written_file)
{
    struct candidate input = {1, 5, .rank = RANK_INPUT};
    struct candidate removed = {1, .rank = RANK_REMOVED};
    assert_text(settle((struct candidate[]){input, removed, input}), "ysy");
    assert_text(settle((struct candidate[]){input, removed, {1, 9, .rank = RANK_WRITTEN}}), "yys");
}

RUN_TESTS(cmocka_unit_test(each_node_sends_what_it_alone_has),
          cmocka_unit_test(copies_are_read_only_if_their_sizes_agree),
          cmocka_unit_test(unchanged_inputs_yield_without_a_comparison),
          cmocka_unit_test(a_copy_that_was_pushed_is_not_sent_again_by_another_node),
          cmocka_unit_test(a_removal_beats_an_unchanged_input_and_yields_to_a_written_file))
