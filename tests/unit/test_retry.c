/* T8: how long a request outlasts its store's outage, on a clock that only sleeping advances. */
#include "engine/engine.h"
#include "engine/transfer/retry.h"
#include "net/pause.h"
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

/* A try at a server that answers "Retry-After: 240" until the time `until`. */
static int try_busy_server(const char *url, double until, struct call *call, unsigned *sent)
{
    static char headers[] = "retry-after\000240";
    struct http_response response = {429, {headers, sizeof(headers)}};
    ++*sent;
    if (now > until)
        return 0;
    call->pause = pause_learn(url, &response);
    return error_set_kind(&call->error, ERROR_THROTTLED, "busy");
}

static int request_of_busy_server(const char *url, double until, unsigned retries, unsigned *sent)
{
    struct retry retry;
    now = 0;
    *sent = 0;
    retry_init(&retry, &engine, "upload", &(struct location){SCHEME_FILE}, "/key");
    retry.watched = true;
    retry.allowed = retries;
    return RETRYING(retry, try_busy_server(url, until, &retry.call, sent));
}

/* S15 */
TEST(a_server_is_waited_for_as_told_up_to_half_an_hour)
{
    unsigned sent;
    begin(OUTAGE_FAILS);
    assert_int_equal(request_of_busy_server("http://a.test", 200, settings.retries, &sent), 0);
    assert_true(sent == 2 && now >= 240 && now < 241);
    begin(OUTAGE_WAITS);
    assert_int_equal(request_of_busy_server("http://b.test", FOR_EVER, settings.retries, &sent),
                     -1);
    assert_true(sent == 8 && now > 28 * MINUTE && now < 30 * MINUTE);
}

TEST(cleaning_up_waits_for_no_busy_server)
{
    unsigned sent;
    begin(OUTAGE_FAILS);
    assert_int_equal(request_of_busy_server("http://c.test", 200, 2, &sent), -1);
    assert_true(sent == 1 && now < 0.01);
}

RUN_TESTS(cmocka_unit_test(ten_minutes_are_outlasted),
          cmocka_unit_test(a_store_that_stays_down_is_waited_for_once),
          cmocka_unit_test(a_refusal_fails_at_once),
          cmocka_unit_test(other_requests_have_only_their_retries),
          cmocka_unit_test(a_server_is_waited_for_as_told_up_to_half_an_hour),
          cmocka_unit_test(cleaning_up_waits_for_no_busy_server))
