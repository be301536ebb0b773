#include "job/state/identity.h"

#include "common/path.h"
#include "slurm/query.h"

#include <stdlib.h>

int job_find_nodes(struct job_identity *identity, struct error *error)
{
    const char *list = text_from_environment("SLURM_JOB_NODELIST");
    if (!list || text_equal(list, identity->node))
        return 0;
    AUTO_STRINGS struct strings names = {0};
    if (query_node_names(list, &names, error) < 0)
        return error_prefix(error, "cannot tell the job's nodes");
    identity->leads_from_outside = !strings_contain(&names, identity->node);
    strings_add(&identity->nodes, identity->node);
    for (size_t i = 0; i < names.count; i++)
        if (!text_equal(names.items[i], identity->node))
            strings_add(&identity->nodes, names.items[i]);
    return 0;
}

bool job_is_leader_node(const struct job_identity *identity)
{
    return identity->nodes.count == 0 || text_equal(identity->nodes.items[0], identity->node);
}

char *job_list_nodes(const struct job_identity *identity, const char *separator)
{
    return identity->nodes.count ? strings_join(&identity->nodes, separator)
                                 : text_copy(identity->node);
}

struct places job_places(const struct job_identity *identity)
{
    return (struct places){identity->stage_dir, identity->work_dir};
}

char *job_path(const struct job_identity *identity, const char *name)
{
    return path_join(identity->directory, name);
}

void job_identity_free(struct job_identity *identity)
{
    strings_free(&identity->nodes);
    strings_free(&identity->logs);
    free(identity->id);
    free(identity->node);
    free(identity->directory);
    free(identity->stage_dir);
    free(identity->work_dir);
}
