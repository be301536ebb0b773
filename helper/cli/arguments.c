#include "cli/arguments.h"

#include "cli/commands.h"
#include "common/text.h"

#include <string.h>

static const struct option *find_exact(const struct option *known, const char *word)
{
    AUTO_FREE char *typed = text_slice(word, strcspn(word, "="));
    for (; known && known->name; known++)
        if (text_starts(typed, "--") && text_equal(typed + 2, known->name))
            return known;
    return NULL;
}

int arguments_next(struct arguments *arguments)
{
    char *word = *arguments->rest;
    arguments->word = word;
    arguments->rest += word != NULL;
    if (!word || text_equal(word, "--"))
        return ARGUMENT_END;
    const struct option *option = find_exact(arguments->known, word);
    if (!option)
        return *word == '-' ? ARGUMENT_UNKNOWN : ARGUMENT_OPERAND;
    /* getopt_long starts afresh on each option, so that it keeps no state and reorders nothing. */
    char *argv[] = {(char *)"sstage", word, *arguments->rest, NULL};
    optind = 0;
    int kind = getopt_long(argv[2] ? 3 : 2, argv, "+:", option, NULL);
    arguments->rest += optind - 2;
    arguments->name = option->name;
    arguments->value = optarg;
    return kind == ':' ? ARGUMENT_LACKS_VALUE : kind == '?' ? ARGUMENT_TAKES_NO_VALUE : kind;
}

int arguments_refuse(const struct arguments *arguments, int kind, const char *command)
{
    if (kind == ARGUMENT_LACKS_VALUE || kind == ARGUMENT_TAKES_NO_VALUE)
        return command_misused(command, "--%s %s value", arguments->name,
                               kind == ARGUMENT_LACKS_VALUE ? "needs a" : "takes no");
    return command_misused(command, "unexpected '%s'", arguments->word);
}
