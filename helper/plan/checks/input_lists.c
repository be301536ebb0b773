#include "plan/checks/input_lists.h"

#include <sys/param.h>
#include <unistd.h>

/* Of one rule. Past these, sbatch would keep the user waiting. */
#define MOST_TASKS 1000

/* The route's list, or NULL if only the job can tell which it is. */
static const char *list_of(const struct prediction *prediction, size_t rule, uint64_t task,
                           struct predicted_route *predicted)
{
    if (!prediction_route(prediction, rule, task, predicted))
        return NULL;
    const char *path = file_list_path(predicted->route.selection.list);
    return prediction_is_certain(path) ? path : NULL;
}

/* `previous` is the list of the task before, which is not read again. */
static int check_task(const struct prediction *prediction, size_t rule, uint64_t task,
                      char **previous, struct error *error)
{
    struct predicted_route predicted;
    const char *path = list_of(prediction, rule, task, &predicted);
    int result = 0;
    if (path && !text_equal(path, *previous)) {
        text_replace(previous, text_copy(path));
        if (prediction_is_certain(predicted.rule.path))
            result = route_read_list(&predicted.route, error);
        else if (access(path, R_OK) < 0)
            result = error_system(error, "files=: cannot read %s", path);
    }
    predicted_route_free(&predicted);
    return result;
}

static bool is_same_for_all(const struct prediction *prediction, size_t rule)
{
    struct predicted_route first;
    struct predicted_route second;
    const char *paths[] = {list_of(prediction, rule, 1, &first),
                           list_of(prediction, rule, 2, &second)};
    bool is_same =
        paths[0] && text_equal(paths[0], paths[1]) && text_equal(first.rule.path, second.rule.path);
    predicted_route_free(&first);
    predicted_route_free(&second);
    return is_same;
}

int input_lists_check(const struct prediction *prediction, const struct array *array,
                      struct error *error)
{
    /* An earlier job may write a list, or write it anew. */
    if (prediction->known_context.may_follow_job)
        return 0;
    for (size_t rule = 0; rule < prediction->count; rule++) {
        const struct rule *declared = prediction->rules[rule].declared;
        if (!declared || declared->kind != RULE_IN || !rule_option(declared, OPTION_FILES))
            continue;
        AUTO_FREE char *previous = NULL;
        size_t count =
            array->count ? MIN(array->count, MOST_TASKS) : is_same_for_all(prediction, rule);
        for (size_t i = 0; i < count; i++)
            if (check_task(prediction, rule, array->count ? array->tasks[i] : 1, &previous, error) <
                0)
                return prediction_blame(prediction, rule, error);
    }
    return 0;
}
