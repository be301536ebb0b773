#include "plan/selection.h"
#include "unit.h"

static enum glob_verdict match(const char *pattern, const char *path)
{
    struct glob glob = {0};
    struct error error;
    assert_int_equal(glob_add(&glob, pattern, &error), 0);
    enum glob_verdict verdict = glob_match(&glob, path, false);
    glob_free(&glob);
    return verdict;
}

TEST(globs_match_as_in_a_shell_and_dotfiles_too)
{
    static const struct {
        const char *pattern;
        const char *path;
        enum glob_verdict verdict;
    } CASES[] = {
        {"*.fq", ".a.fq", GLOB_YES},
        {"*.fq", "d/a.fq", GLOB_NO},
        {"*/a", "d", GLOB_DEEPER},
        {"d*", "dir/inside", GLOB_YES},
        {"**/a", "a", GLOB_YES},
        {"**/a", "x/y/a", GLOB_YES},
        {"**/a", "x/y", GLOB_DEEPER},
        {"d/**", "d/x/y", GLOB_YES},
        {"{a,b{c,d}}/x", "bd/x", GLOB_YES},
        {"{a,b}", "c", GLOB_NO},
        {"{a}", "{a}", GLOB_YES},
        {"x{,y}", "x", GLOB_YES},
        {"{2001..2010}.nc", "2010.nc", GLOB_YES},
        {"{2001..2010}.nc", "2011.nc", GLOB_NO},
        {"{01..12}", "09", GLOB_YES},
        {"{01..12}", "9", GLOB_NO},
        {"{10..-2..3}", "-2", GLOB_YES},
        {"{10..-2..3}", "0", GLOB_NO},
        {"chr{{1..22},X}", "chr22", GLOB_YES},
        {"{a..f}", "c", GLOB_YES},
        {"{1..f}", "{1..f}", GLOB_YES},
        {"[!a]?", "bc", GLOB_YES},
        {"\\*", "a", GLOB_NO},
        {"d/", "d", GLOB_NO},
        {"d/", "d/a", GLOB_YES},
    };
    for (size_t i = 0; i < COUNT_OF(CASES); i++)
        if (match(CASES[i].pattern, CASES[i].path) != CASES[i].verdict)
            fail_msg("%s against %s", CASES[i].pattern, CASES[i].path);
}

TEST(braces_that_multiply_are_refused)
{
    AUTO_BUFFER struct buffer pattern = {0};
    for (int i = 0; i < 40; i++)
        buffer_add_text(&pattern, "{a,b}");
    struct glob glob = {0};
    struct error error;
    assert_refused(glob_add(&glob, pattern.data, &error), &error, "alternatives");
    glob_free(&glob);
}

TEST(a_selection_is_rooted_at_the_last_literal_directory)
{
    struct selection selection;
    struct strings none = {0};
    struct error error;
    char *root = NULL;
    assert_int_equal(
        selection_init(&selection, "s3://b/\\[x\\]/run-*/a", &none, &none, &root, &error), 0);
    assert_text(root, "s3://b/[x]/");
    assert_string_equal(selection.name_prefix, "run-");
    assert_true(selection_enters(&selection, "run-1"));
    assert_false(selection_enters(&selection, "other"));
    selection_free(&selection);
}

RUN_TESTS(cmocka_unit_test(globs_match_as_in_a_shell_and_dotfiles_too),
          cmocka_unit_test(braces_that_multiply_are_refused),
          cmocka_unit_test(a_selection_is_rooted_at_the_last_literal_directory))
