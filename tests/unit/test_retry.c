/* T8: how long a request outlasts its store's outage, on a clock that only sleeping advances. */
#include "engine/engine.h"
#include "engine/transfer/retry.h"
#include "unit.h"

#define MINUTE 60.0
#define FOR_EVER 1e9

static double now;
static struct settings settings;
static struct engine engine;

/* The linker puts these in place of the real ones. */
double fake_monotonic(void) __asm__("__wrap_clock_monotonic");
void fake_sleep(double seconds) __asm__("__wrap_clock_sleep");

double fake_monotonic(void)
{
    return now;
}

void fake_sleep(double seconds)
{
    now += seconds + 1e-6;
}

static void ignore(const char *format, ...)
{
    (void)format;
}

static void begin(enum outage_policy policy)
{
    settings_free(&settings);
    settings_init(&settings);
    engine = (struct engine){.settings = &settings,
                             .note = ignore,
                             .outage_policy = policy,
                             .lock = PTHREAD_MUTEX_INITIALIZER};
}

/* Makes a request of a store that fails with `kind` for `outage` seconds. */
static int request(double outage, enum error_kind kind)
{
    struct retry retry;
    now = 0;
    retry_init(&retry, &engine, "upload", &(struct location){SCHEME_FILE}, "/key");
    return RETRYING(retry, now > outage ? 0 : error_set_kind(&retry.call.error, kind, "down"));
}

TEST(ten_minutes_are_outlasted)
{
    begin(OUTAGE_WAITS);
    assert_int_equal(request(10 * MINUTE, ERROR_TRANSIENT), 0);
    assert_int_equal(request(10 * MINUTE, ERROR_THROTTLED), 0);
}

TEST(a_store_that_stays_down_is_waited_for_once)
{
    begin(OUTAGE_WAITS);
    assert_int_equal(request(FOR_EVER, ERROR_TRANSIENT), -1);
    assert_true(now > 10 * MINUTE && now < 11 * MINUTE);
    assert_int_equal(request(FOR_EVER, ERROR_TRANSIENT), -1);
    assert_true(now < 2 * MINUTE);
}

TEST(a_refusal_fails_at_once)
{
    begin(OUTAGE_WAITS);
    assert_int_equal(request(FOR_EVER, ERROR_DENIED), -1);
    assert_int_equal(request(FOR_EVER, ERROR_ABSENT), -1);
    assert_true(now < 0.01);
}

TEST(other_requests_have_only_their_retries)
{
    begin(OUTAGE_FAILS);
    assert_int_equal(request(2 * MINUTE, ERROR_TRANSIENT), -1);
}

RUN_TESTS(cmocka_unit_test(ten_minutes_are_outlasted),
          cmocka_unit_test(a_store_that_stays_down_is_waited_for_once),
          cmocka_unit_test(a_refusal_fails_at_once),
          cmocka_unit_test(other_requests_have_only_their_retries))
