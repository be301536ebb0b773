#include "slurm/sbatch_words.h"

#include "slurm/sbatch_table.h"

#include <stdlib.h>
#include <string.h>

static void take_next(struct sbatch_words *parsed, struct sbatch_option *option)
{
    option->value = parsed->words.items[option->word + 1];
    option->takes_next = option->value != NULL;
    parsed->lacks_value = !option->value;
    parsed->end += option->takes_next;
}

static void read_long(struct sbatch_words *parsed, bool (*is_script)(char *const *rest))
{
    char *const *rest = parsed->words.items + parsed->end;
    const char *equals = strchr(*rest, '=');
    AUTO_FREE char *typed = text_slice(*rest + 2, strcspn(*rest + 2, "="));
    const struct sbatch_known *known = sbatch_table_find(typed);
    struct sbatch_option *option = ARRAY_APPEND(parsed->options, parsed->count);
    *option = (struct sbatch_option){text_copy(known ? known->name : typed),
                                     equals ? equals + 1 : NULL, known != NULL, parsed->end};
    if (equals)
        return;
    if (known ? known->value == VALUE_REQUIRED
              : rest[1] && *rest[1] != '-' && !text_equal(rest[1], ":") &&
                    !(is_script && is_script(rest + 1)))
        take_next(parsed, option);
}

static void read_letters(struct sbatch_words *parsed)
{
    const char *word = parsed->words.items[parsed->end];
    for (size_t at = 1; word[at]; at++) {
        const struct sbatch_known *known = sbatch_table_find_letter(word[at]);
        struct sbatch_option *option = ARRAY_APPEND(parsed->options, parsed->count);
        *option = (struct sbatch_option){known ? text_copy(known->name) : text_slice(word + at, 1),
                                         NULL, known != NULL, parsed->end, at};
        if (!known || known->value == VALUE_NONE)
            continue;
        if (word[at + 1])
            option->value = word + at + 1;
        else if (known->value == VALUE_REQUIRED)
            take_next(parsed, option);
        return;
    }
}

void sbatch_words_parse(struct sbatch_words *parsed, char *const *words,
                        bool (*is_script)(char *const *rest))
{
    *parsed = (struct sbatch_words){0};
    for (; words && *words; words++)
        strings_add(&parsed->words, *words);
    bool has_dashes = false;
    for (; parsed->end < parsed->words.count; parsed->end++) {
        const char *word = parsed->words.items[parsed->end];
        has_dashes = text_equal(word, "--");
        if (text_equal(word, ":"))
            parsed->is_heterogeneous = true;
        else if (has_dashes || *word != '-' || !word[1])
            break;
        else if (word[1] == '-')
            read_long(parsed, is_script);
        else
            read_letters(parsed);
    }
    parsed->operand = parsed->end + has_dashes;
}

const char *sbatch_words_value(const struct sbatch_words *parsed, const char *name)
{
    for (size_t i = parsed->count; i-- > 0;)
        if (text_equal(parsed->options[i].name, name))
            return FIRST_OF(parsed->options[i].value, "");
    return NULL;
}

void sbatch_words_without(const struct sbatch_words *parsed, const struct strings *names,
                          struct strings *remains)
{
    strings_append(remains, &parsed->words);
    /* From the end, so that the letters before one stay where they are. */
    for (size_t i = parsed->count; i-- > 0;) {
        const struct sbatch_option *option = &parsed->options[i];
        if (!strings_contain(names, option->name))
            continue;
        char **word = &remains->items[option->word];
        char *letter = *word + option->letter;
        if (option->takes_next)
            text_replace(word + 1, NULL);
        if (option->value)
            *letter = '\0';
        else
            memmove(letter, letter + 1, strlen(letter));
        if (option->letter == 0 || text_equal(*word, "-"))
            text_replace(word, NULL);
    }
}

void sbatch_words_free(struct sbatch_words *parsed)
{
    for (size_t i = 0; i < parsed->count; i++)
        free(parsed->options[i].name);
    free(parsed->options);
    strings_free(&parsed->words);
}
