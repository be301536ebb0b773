#include "sharing/cached_files.h"

#include "common/path.h"

#include <string.h>

struct questions {
    struct holdings *holdings;
    struct store *store; /* NULL for a file system */
    const atomic_bool *cancelled;
    uint32_t *files;
    size_t count;
};

/* One try: the peer that gets a refusal goes to the source, and tries as often as it takes. */
static bool ask_store(const struct questions *questions, const struct shared_file *file,
                      struct object *object)
{
    struct store *store = questions->store;
    AUTO_FREE char *key =
        location_path_below(&questions->holdings->routes[file->rule].source, file->entry.name);
    return store->operations->stat(store, key, object, &(struct call){questions->cancelled}) == 0 &&
           strstr(object->version, file->entry.version) && object->size == file->entry.size;
}

static int describe(void *context, size_t index, struct error *error)
{
    (void)error;
    const struct questions *questions = context;
    struct holdings *holdings = questions->holdings;
    const struct shared_file *file = &holdings->layout->files[questions->files[index]];
    AUTO_FREE char *path = holdings_path(holdings, file);
    struct object object;
    struct stat status;
    if (questions->store ? !ask_store(questions, file, &object) : stat(path, &status) < 0)
        return 0;
    AUTO_BUFFER struct buffer description = {0};
    wire_describe(&description, &file->entry, questions->store ? &object : NULL, &status);
    holdings_describe(holdings, questions->files[index], description.data, description.length);
    return 0;
}

static void ask(struct questions *questions, struct engine *engine, const struct route *route)
{
    struct error ignored;
    struct transfer transfer = {.route = route,
                                .mode = TRANSFER_EACH,
                                .context = questions,
                                .work = describe,
                                .work_count = questions->count};
    if (route->source.scheme == SCHEME_FILE)
        for (size_t i = 0; i < questions->count; i++)
            describe(questions, i, &ignored);
    else if ((questions->store =
                  registry_open(&engine->stores, &route->source, route->rule, &ignored)))
        engine_run_watched(engine, &transfer, 1, NULL, NULL, &ignored);
}

void cached_files_describe(struct holdings *holdings, struct engine *engine, const uint32_t *pieces,
                           size_t count, const atomic_bool *cancelled)
{
    /* Several peers may want the same files at the same time. */
    static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
    const struct layout *layout = holdings->layout;
    AUTO_FREE uint32_t *files = memory_new(count * sizeof(*files));
    for (size_t first = 0; first < count && !*cancelled; first++) {
        if (!holdings_lack_description(holdings, pieces[first]))
            continue;
        uint32_t rule = layout_file(layout, pieces[first])->rule;
        struct questions questions = {holdings, NULL, cancelled, files};
        pthread_mutex_lock(&turn);
        for (size_t i = first; i < count; i++)
            if (layout_file(layout, pieces[i])->rule == rule &&
                holdings_lack_description(holdings, pieces[i]))
                files[questions.count++] = layout->file_of[pieces[i]];
        ask(&questions, engine, &holdings->routes[rule]);
        for (size_t i = 0; i < questions.count; i++)
            if (holdings_lack_description(holdings, layout->files[files[i]].first_piece))
                holdings_withdraw(holdings, files[i]);
        pthread_mutex_unlock(&turn);
    }
}
