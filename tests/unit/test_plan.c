#include "plan/route.h"
#include "plan/rule_text.h"
#include "unit.h"

static char *expand(const char *text, bool as_glob)
{
    char *pairs[] = {"SLURM_ARRAY_TASK_ID=7", "SLURM_JOB_ID=12", "ODD=a*,to=b", "EMPTY="};
    struct error error;
    return pattern_expand(text, &(struct pattern_values){{pairs, COUNT_OF(pairs)}}, as_glob,
                          &error);
}

TEST(patterns_expand_to_literal_text)
{
    assert_text(expand("%A_%4a.%{2a}%%%,$$", false), "12_0007.07%,$");
    assert_text(expand("${ODD}x", false), "a*,to=bx");
    assert_text(expand("$ODD/*", true), "a\\*\\,to=b/*");
    assert_text(expand("$EMPTY/etc", false), NULL);
    assert_text(expand("%q", false), NULL);
}

TEST(other_tools_habits_get_our_spelling)
{
    static const struct {
        enum rule_kind kind;
        const char *text;
        const char *hint;
    } CASES[] = {
        {RULE_OUT, "out:s3://b/x", "--stage-out=out,to=s3://b/x"},
        {RULE_OUT, "s3://b/x", "--stage-out=PATH,to=s3://b/x"},
        {RULE_OUT, "out,s3://b/x", "--stage-out=out,to=s3://b/x"},
        {RULE_IN, "REF=s3://b/x", "--stage-in=s3://b/x,env=REF"},
        {RULE_IN, "a,optinal", "did you mean 'optional'"},
        {RULE_OUT, "../a", "not inside $STAGE_DIR"},
    };
    for (size_t i = 0; i < COUNT_OF(CASES); i++) {
        struct rule rule;
        struct error error;
        assert_refused(rule_parse(CASES[i].kind, CASES[i].text, &rule, &error), &error,
                       CASES[i].hint);
    }
}

TEST(an_input_lands_at_its_last_component)
{
    static const char *const CASES[][2] = {
        {"s3://b/d/", "/s/d"},          {"s3://b", "/s/b"},          {".", "/s"}, {"/x/*.fq", "/s"},
        {"year=2027/", "/s/year=2027"}, {"/x,to=./a//b/", "/s/a/b"},
    };
    for (size_t i = 0; i < COUNT_OF(CASES); i++) {
        struct rule rule;
        struct route route;
        struct error error;
        assert_int_equal(rule_parse(RULE_IN, CASES[i][0], &rule, &error), 0);
        assert_int_equal(route_init(&route, &rule, &(struct places){"/s", "/w"}, &error), 0);
        assert_string_equal(route.target.path, CASES[i][1]);
        route_free(&route);
        rule_free(&rule);
    }
}

RUN_TESTS(cmocka_unit_test(patterns_expand_to_literal_text),
          cmocka_unit_test(other_tools_habits_get_our_spelling),
          cmocka_unit_test(an_input_lands_at_its_last_component))
