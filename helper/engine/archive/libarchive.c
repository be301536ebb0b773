#include "engine/archive/libarchive.h"

#include <dlfcn.h>
#include <pthread.h>

#define LIBRARY "libarchive.so.13"

struct libarchive libarchive;

static int outcome;
static struct error failure;

static void load(void)
{
    static const struct {
        const char *name;
        void **slot;
    } FUNCTIONS[] = {
#define LIST_FUNCTION(name) {"archive_" #name, (void **)&libarchive.name},
        LIBARCHIVE_FUNCTIONS(LIST_FUNCTION)};
    void *library = dlopen(LIBRARY, RTLD_NOW);
    size_t found = 0;
    while (library && found < COUNT_OF(FUNCTIONS) &&
           (*FUNCTIONS[found].slot = dlsym(library, FUNCTIONS[found].name)))
        found++;
    if (found < COUNT_OF(FUNCTIONS))
        outcome =
            error_set(&failure, "'extract' and 'pack' need libarchive 3.4 or later: %s", dlerror());
}

int libarchive_load(struct error *error)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    if (outcome < 0)
        *error = failure;
    return outcome;
}

locale_t libarchive_names_begin(void)
{
    locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
    return utf8 ? uselocale(utf8) : (locale_t)0;
}

void libarchive_names_end(locale_t before)
{
    if (before)
        freelocale(uselocale(before));
}
