#include "listing.h"

#include "common/path.h"
#include "common/plugin_protocol.h"
#include "common/text.h"

#include <link.h>
#include <stdio.h>

static int count_copy(struct dl_phdr_info *library, size_t size, void *copies)
{
    (void)size;
    *(unsigned *)copies += text_equal(path_name(library->dlpi_name), PLUGIN_FILE);
    return 0;
}

/* A file that is listed twice is loaded once, and its hooks run twice. Two files both load. */
int listing_count(struct error *error)
{
    static unsigned calls;
    unsigned copies = 0;
    dl_iterate_phdr(count_copy, &copies);
    return ++calls > 1 || copies > 1 ? error_set(error, LISTED_TWICE) : 0;
}

void listing_tell(int count, char **arguments)
{
    if (!text_from_environment(TELL_SETTINGS_VARIABLE))
        return;
    AUTO_FREE char *line = strings_join(&(struct strings){arguments, (size_t)count}, " ");
    printf("\n" TOLD_SETTINGS "%s\n", line);
    fflush(stdout);
}
