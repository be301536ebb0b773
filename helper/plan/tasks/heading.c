#include "plan/tasks/heading.h"

#include "common/text.h"
#include "plan/location.h"

#include <string.h>

/* More than a year has, which a heading may well hold. */
#define ACCESSION_DIGITS 5

static bool holds_accession(const char *text)
{
    for (; *(text += strcspn(text, DIGITS)); text += strspn(text, DIGITS))
        if (strspn(text, DIGITS) >= ACCESSION_DIGITS)
            return true;
    return false;
}

/* As sample1 and sample12 do. */
static bool differ_in_numbers(const char *left, const char *right)
{
    bool has_number = false;
    for (;; left++, right++) {
        size_t left_digits = strspn(left, DIGITS);
        size_t right_digits = strspn(right, DIGITS);
        left += left_digits;
        right += right_digits;
        has_number |= left_digits > 0;
        if (*left != *right || !left_digits != !right_digits)
            return false;
        if (!*left)
            return has_number;
    }
}

bool heading_is_data(const char *heading, const char *below)
{
    const char *ending = strrchr(heading, '.');
    return *heading == '/' || text_starts(heading, "./") || text_starts(heading, "../") ||
           text_starts(heading, "~/") || location_scheme_length(heading) ||
           text_made_of(heading, DIGITS ".") || differ_in_numbers(heading, below) ||
           (holds_accession(heading) && (!*below || holds_accession(below))) ||
           (ending && strpbrk(ending, LOWER_LETTERS UPPER_LETTERS) && text_ends(below, ending));
}
