/* Several runs at once on one engine, between directories. */
#include "common/clock.h"
#include "common/io.h"
#include "common/path.h"
#include "engine/engine.h"
#include "fs/tree.h"
#include "plan/rule_text.h"
#include "unit.h"

#include <unistd.h>

#define TIMEOUT 30.0

enum fate {
    FAILS,
    IS_CANCELLED,
    FINISHES,
    FATE_COUNT
};

struct runner {
    enum fate fate;
    struct rule rule;
    struct route route;
    struct transfer transfer;
    pthread_t thread;
    atomic_int admitted;
    atomic_int stop_requests;
    atomic_int has_ended;
    int result;
    struct error error;
};

static struct engine engine;
static struct runner runners[FATE_COUNT];

static void await(const atomic_int *counter, int least)
{
    for (double end = clock_monotonic() + TIMEOUT; *counter < least && clock_monotonic() < end;)
        clock_sleep(0.001);
}

/* Holds each run's file until all three are under way, and the last until the others are over. */
static enum admission admit(struct transfer *transfer, const struct entry *entry,
                            struct error *error)
{
    (void)entry;
    struct runner *runner = transfer->context;
    runner->admitted++;
    for (size_t i = 0; i < FATE_COUNT; i++)
        await(&runners[i].admitted, 1);
    if (runner->fate == FAILS)
        return error_set(error, "refused on purpose");
    if (runner->fate == IS_CANCELLED) {
        await(&runners[FAILS].has_ended, 1);
        await(&runner->stop_requests, 2); /* by the second, the first has taken effect */
        return ADMIT_SKIP;
    }
    await(&runners[IS_CANCELLED].has_ended, 1);
    return ADMIT_MOVE;
}

static bool watch(void *context, const struct tally *total)
{
    (void)total;
    struct runner *runner = context;
    bool stops = runner->fate == IS_CANCELLED && runners[FAILS].has_ended;
    runner->stop_requests += stops;
    return stops;
}

static void *run(void *context)
{
    struct runner *runner = context;
    runner->result =
        engine_run_watched(&engine, &runner->transfer, 1, watch, runner, &runner->error);
    engine_rest(&engine); /* must leave the others their workers */
    runner->has_ended = true;
    return NULL;
}

static void ignore_note(const char *format, ...)
{
    (void)format;
}

TEST(a_run_finishes_while_one_fails_and_another_is_cancelled)
{
    static const struct transfer_hooks HOOKS = {.admit = admit};
    char root[] = "/tmp/sstage-engine-XXXXXX";
    struct error error;
    assert_non_null(mkdtemp(root));
    AUTO_FREE char *source = path_join(root, "source");
    assert_int_equal(io_save_file(source, "data", 4, &error), 0);
    struct settings settings;
    settings_init(&settings);
    engine_init(&engine, &settings, ignore_note);

    for (enum fate fate = 0; fate < FATE_COUNT; fate++) {
        struct runner *runner = &runners[fate];
        AUTO_FREE char *text = text_format("%s,to=copy%d", source, fate);
        assert_int_equal(rule_parse(RULE_IN, text, &runner->rule, &error), 0);
        assert_int_equal(
            route_init(&runner->route, &runner->rule, &(struct places){root, root}, &error), 0);
        runner->fate = fate;
        runner->transfer =
            (struct transfer){.route = &runner->route, .hooks = &HOOKS, .context = runner};
        assert_int_equal(pthread_create(&runner->thread, NULL, run, runner), 0);
    }
    for (size_t i = 0; i < FATE_COUNT; i++)
        pthread_join(runners[i].thread, NULL);

    assert_refused(runners[FAILS].result, &runners[FAILS].error, "refused on purpose");
    assert_refused(runners[IS_CANCELLED].result, &runners[IS_CANCELLED].error, "interrupted");
    assert_int_equal(runners[IS_CANCELLED].error.kind, ERROR_CANCELLED);
    assert_int_equal(runners[FINISHES].result, 0);
    assert_int_equal(runners[FINISHES].transfer.tally.bytes, 4);
    for (size_t i = 0; i < FATE_COUNT; i++) {
        AUTO_FREE char *copy = route_file_target(&runners[i].route);
        assert_int_equal(runners[i].admitted, 1);
        assert_int_equal(access(copy, F_OK) == 0, i == FINISHES);
        route_free(&runners[i].route);
        rule_free(&runners[i].rule);
    }
    engine_free(&engine);
    settings_free(&settings);
    assert_int_equal(tree_empty(root, &error), 0);
    rmdir(root);
}

RUN_TESTS(cmocka_unit_test(a_run_finishes_while_one_fails_and_another_is_cancelled))
