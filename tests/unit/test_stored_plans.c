/* A plan waits in Slurm's queue, perhaps through an upgrade, and must come back as it went in. */
#include "common/io.h"
#include "common/units.h"
#include "job/state/plan_codec.h"
#include "plan/options/stage_options.h"
#include "same_plan.h"
#include "unit.h"

#define RANDOM_PLANS 400

static void open_stored(const char *name, struct plan *plan)
{
    AUTO_FREE char *path = text_format("%s/tests/stored/%s", FIRST_OF(getenv("srcdir"), "."), name);
    AUTO_BUFFER struct buffer text = {0};
    struct error error;
    if (io_read_file(path, MIB, &text, &error) < 0 ||
        plan_codec_unpack(text.data, plan, &error) < 0)
        fail_msg("%s", error.text);
}

TEST(a_plan_of_format_1_means_the_options_that_made_it)
{
    static const char *const OPTIONS[] = {
        ("--stage-in=s3://b/%4a/{x,y}/$name,to=ref,env=REF,optional,include=*.fq,include=é,"
         "exclude=old,cache=immutable,split,endpoint=https://"
         "s3.example.org,profile=lab,connections=4"),
        ("--stage-in=https://example.org/a.tar,extract,anonymous,"
         "sha256=e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"),
        "--stage-in=input,cache",
        "--stage-out=out/,to=~/%j%,.tar.zst,pack,when=always,no-clobber",
        "--stage-done=gs://b/%j.done",
        "--stage-skip-done",
        "--stage-chdir",
        "--stage-report=%j.jsonl"};
    static const char SHEET[] = "name\nliver\n";
    struct plan typed = {0};
    struct plan stored = {0};
    struct error error;
    for (size_t i = 0; i < COUNT_OF(OPTIONS); i++)
        assert_int_equal(stage_options_add(&typed, OPTIONS[i], &error), 0);
    open_stored("1/plan", &stored);
    assert_true(same_plan(&stored, &typed));
    assert_true(text_ends(stored.tasks.path, "/samples.csv") && stored.tasks.position == 3);
    assert_int_equal(stored.tasks.fingerprint, text_hash(SHEET, strlen(SHEET), 0));
    plan_free(&typed);
    plan_free(&stored);
}

TEST(a_compressed_plan_of_format_1_opens)
{
    struct plan stored = {0};
    open_stored("1/plan-compressed", &stored);
    assert_int_equal(stored.count, 40);
    assert_true(stored.rules && text_ends(stored.rules[39].path, "aa40") &&
                strlen(stored.rules[39].path) == 4009);
    plan_free(&stored);
}

TEST(a_plan_of_format_1_leaves_its_rows_to_be_compared_by_the_tasks)
{
    struct plan stored = {0};
    open_stored("1/plan", &stored);
    assert_false(stored.submitted || stored.tasks.rows_compared || stored.tasks.shares_directories);
    plan_free(&stored);
}

TEST(a_plan_of_format_2_means_the_options_that_made_it)
{
    static const char *const OPTIONS[] = {
        "--stage-out=a/,to=s3://b/$group/,delete", "--stage-out=b/,to=s3://b/b/%a/,delete=no",
        "--stage-out=c/,to=s3://b/c/$name/,delete=all", "--stage-out=d/,to=s3://b/d/%a/"};
    static const enum deletion DELETIONS[] = {DELETE_REMOVED, DELETE_NO, DELETE_ALL,
                                              DELETE_UNSTATED};
    struct plan typed = {0};
    struct plan stored = {0};
    struct error error;
    for (size_t i = 0; i < COUNT_OF(OPTIONS); i++)
        assert_int_equal(stage_options_add(&typed, OPTIONS[i], &error), 0);
    open_stored("2/plan", &stored);
    assert_true(same_plan(&stored, &typed));
    for (size_t i = 0; stored.rules && i < COUNT_OF(DELETIONS); i++)
        assert_int_equal(rule_deletion(&stored.rules[i]), DELETIONS[i]);
    assert_true(stored.tasks.shares_directories && stored.tasks.rows_compared);
    assert_int_equal(stored.submitted, 1798882927);
    plan_free(&typed);
    plan_free(&stored);
}

TEST(a_plan_of_format_3_means_the_options_that_made_it)
{
    static const char *const OPTIONS[] = {
        "--stage-in=s3://b/${reads%.fq}.bai,env=R", "--stage-in=s3://b/tree,files=list.txt",
        "--stage-in=s3://b/env.tar,extract,cache,to=env,setup=bin/unpack"};
    struct plan typed = {0};
    struct plan stored = {0};
    struct error error;
    for (size_t i = 0; i < COUNT_OF(OPTIONS); i++)
        assert_int_equal(stage_options_add(&typed, OPTIONS[i], &error), 0);
    open_stored("3/plan", &stored);
    assert_true(same_plan(&stored, &typed));
    assert_string_equal(stored.tasks.group, "sample");
    assert_string_equal(stored.spool, "/shared/spool/tasks/%a");
    plan_free(&typed);
    plan_free(&stored);
}

TEST(a_plan_from_a_newer_version_is_refused)
{
    struct error error;
    struct plan plan;
    assert_refused(plan_codec_unpack("{\"format\":99}", &plan, &error), &error, "newer");
}

static size_t draw(uint64_t *seed, size_t bound)
{
    *seed = text_hash(seed, sizeof(*seed), 0);
    return *seed % bound;
}

#define ONE_OF(seed, ...)                                                                          \
    ((const char *[]){__VA_ARGS__})[draw(seed, COUNT_OF(((const char *[]){__VA_ARGS__})))]

/* Of what JSON escapes, what is not UTF-8, and what a rule gives a meaning. */
static void add_random_name(struct buffer *option, uint64_t *seed)
{
    buffer_add_char(option, 'n');
    for (size_t count = draw(seed, 6); count > 0; count--)
        buffer_add_text(option, ONE_OF(seed, "a", "/d", "\"", "\\\\", "\\u0000", "\n", "\x01",
                                       "\x7f", "é", "\xff", "\xed\xa0\x80", "\xf0\x9f\xa7\xac",
                                       "%,", "%%", "$$", "%4a", "${V}", "*", "{a,b}", "'"));
}

static void add_random_rule(struct plan *plan, uint64_t *seed)
{
    AUTO_BUFFER struct buffer option = {0};
    enum rule_kind kind = (enum rule_kind)draw(seed, RULE_DONE + 1);
    buffer_add_format(&option, "--%s=%s", RULE_KIND_NAMES[kind],
                      kind == RULE_OUT ? "" : ONE_OF(seed, "", "/", "s3://b/", "az://c@a/"));
    add_random_name(&option, seed);
    for (size_t count = kind == RULE_DONE ? 0 : draw(seed, 4); count > 0; count--) {
        buffer_add_text(&option, ONE_OF(seed, ",include=", ",exclude="));
        add_random_name(&option, seed);
    }
    if (kind != RULE_DONE) {
        buffer_add_text(
            &option,
            kind == RULE_IN
                ? ONE_OF(seed, "", ",cache", ",cache=immutable,split", ",extract,env=A")
                : ONE_OF(seed, "", ",when=failure", ",no-clobber,optional", ",connections=2"));
        buffer_add_text(&option, ",to=");
        add_random_name(&option, seed);
    }
    struct error error;
    if (stage_options_add(plan, option.data, &error) < 0)
        fail_msg("%s", error.text);
}

TEST(random_plans_come_back_unchanged)
{
    for (uint64_t number = 0; number < RANDOM_PLANS; number++) {
        uint64_t seed = number;
        struct plan plan = {.chdir = draw(&seed, 2), .skip_done = draw(&seed, 2)};
        struct plan again;
        struct error error;
        bool is_compressed = number % 200 == 0;
        for (size_t count = is_compressed ? 3000 : draw(&seed, 8); count > 0; count--)
            add_random_rule(&plan, &seed);
        AUTO_FREE char *carried = plan_codec_pack(&plan, &error);
        assert_int_equal(text_starts(carried, "{\"size\""), is_compressed);
        assert_int_equal(plan_codec_unpack(carried, &again, &error), 0);
        assert_true(same_plan(&plan, &again));
        plan_free(&plan);
        plan_free(&again);
    }
}

RUN_TESTS(cmocka_unit_test(a_plan_of_format_1_means_the_options_that_made_it),
          cmocka_unit_test(a_compressed_plan_of_format_1_opens),
          cmocka_unit_test(a_plan_of_format_1_leaves_its_rows_to_be_compared_by_the_tasks),
          cmocka_unit_test(a_plan_of_format_2_means_the_options_that_made_it),
          cmocka_unit_test(a_plan_of_format_3_means_the_options_that_made_it),
          cmocka_unit_test(a_plan_from_a_newer_version_is_refused),
          cmocka_unit_test(random_plans_come_back_unchanged))
