#include "sharing/layout.h"
#include "unit.h"

#include <string.h>
#include <sys/param.h>

struct load {
    uint64_t total;
    uint64_t most_read; /* from the source, by one node; likewise the next */
    uint64_t most_sent;
    size_t longest_way;
};

static void add(struct buffer *records, uint64_t size, size_t count)
{
    for (size_t i = 0; i < count; i++)
        manifest_add(records, &(struct manifest_entry){.size = size, .name = "file"});
}

/* Follows each piece from each node back to the source. */
static struct load measure(struct layout_rule rule, const struct buffer *records, size_t count)
{
    rule.manifest = (struct manifest){records->data, records->length};
    AUTO_FREE struct layout *layouts = memory_new(count * sizeof(*layouts));
    AUTO_FREE uint64_t *read = memory_new(count * sizeof(*read));
    AUTO_FREE uint64_t *sent = memory_new(count * sizeof(*sent));
    for (size_t node = 0; node < count; node++)
        layout_init(&layouts[node], &rule, 1, node, count);
    struct load load = {0};
    for (size_t piece = 0; piece < layouts->piece_count; piece++) {
        size_t length = layout_length(layouts, piece);
        size_t readers = 0;
        load.total += length;
        for (size_t node = 0; node < count; node++) {
            uint8_t step = layouts[node].step_of[piece];
            readers += step == FROM_SOURCE;
            assert_true(step == FROM_SOURCE ? !rule.readers || rule.readers[node]
                                            : step < layout_step_count(count));
            *(step == FROM_SOURCE ? &read[node] : &sent[layout_parent(node, count, step)]) +=
                length;
            size_t way = 0;
            for (size_t at = node; layouts[at].step_of[piece] != FROM_SOURCE && way < count; way++)
                at = layout_parent(at, count, layouts[at].step_of[piece]);
            load.longest_way = MAX(load.longest_way, way);
        }
        assert_int_equal(readers, 1);
    }
    for (size_t node = 0; node < count; node++) {
        load.most_read = MAX(load.most_read, read[node]);
        load.most_sent = MAX(load.most_sent, sent[node]);
        layout_free(&layouts[node]);
    }
    assert_true(load.longest_way < count);
    return load;
}

TEST(one_node_reads_each_piece_and_all_share_the_work)
{
    AUTO_BUFFER struct buffer records = {0};
    add(&records, 100 * KIB, 3000);
    add(&records, 1000 * MIB + 1, 1);
    add(&records, 0, 1);
    for (size_t count = 2; count < 14; count++) {
        struct load load = measure((struct layout_rule){0}, &records, count);
        assert_int_equal(load.total, (size_t)3000 * 100 * KIB + 1000 * MIB + 1);
        assert_true(load.most_read < load.total / count * 6 / 5);
        assert_true(load.most_sent < load.total * 11 / 10);
        assert_true(load.longest_way <= layout_step_count(count));
    }
}

TEST(among_a_thousand_nodes_none_sends_much_more_than_it_gets)
{
    AUTO_BUFFER struct buffer records = {0};
    add(&records, 2 * MIB, 1000);
    struct load load = measure((struct layout_rule){0}, &records, 1000);
    assert_true(load.most_sent < load.total * 3 / 2);
    assert_true(load.longest_way < 10);
}

TEST(a_large_file_that_one_node_has_goes_down_a_chain)
{
    AUTO_BUFFER struct buffer records = {0};
    add(&records, 100 * MIB, 1);
    struct layout_rule rules[] = {{.extracts = true}, {.readers = (bool[9]){[4] = true}}};
    for (size_t i = 0; i < COUNT_OF(rules); i++)
        assert_int_equal(measure(rules[i], &records, 9).most_sent, 100 * MIB);
}

RUN_TESTS(cmocka_unit_test(one_node_reads_each_piece_and_all_share_the_work),
          cmocka_unit_test(among_a_thousand_nodes_none_sends_much_more_than_it_gets),
          cmocka_unit_test(a_large_file_that_one_node_has_goes_down_a_chain))
