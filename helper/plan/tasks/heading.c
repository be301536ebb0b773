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

/* As 1ABC and Q9Y261 are. A heading such as R1 is shorter, and FASTQ1 has its digit at the end. */
static bool is_code(const char *text)
{
    const char *digit = strpbrk(text, DIGITS);
    return strlen(text) >= 4 && text_made_of(text, UPPER_LETTERS DIGITS) && digit &&
           digit - text <= 3 && digit[1];
}

bool heading_is_data(const char *heading, const char *below)
{
    const char *ending = strrchr(heading, '.');
    return *heading == '/' || text_starts(heading, "./") || text_starts(heading, "../") ||
           text_starts(heading, "~/") || location_scheme_length(heading) ||
           text_made_of(heading, DIGITS ".") || differ_in_numbers(heading, below) ||
           (is_code(heading) && is_code(below) && strlen(heading) == strlen(below)) ||
           (holds_accession(heading) && (!*below || holds_accession(below))) ||
           (ending && strpbrk(ending, LOWER_LETTERS UPPER_LETTERS) && text_ends(below, ending));
}
