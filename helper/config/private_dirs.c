#include "config/private_dirs.h"

#include "common/slurm/slurm_config.h"
#include "config/yaml_file.h"

#include <strings.h>

#define DEFAULT_DIRS "/tmp,/dev/shm"

void private_dirs_of_tmpfs(struct strings *directories)
{
    AUTO_FREE char *path = slurm_config_path("job_container.conf");
    AUTO_STRINGS struct strings lists = {0};
    slurm_config_values(path, "Dirs", &lists);
    strings_split(directories, lists.count ? lists.items[0] : DEFAULT_DIRS, ",");
}

static const yaml_node_t *member(struct yaml_file *file, const yaml_node_t *mapping,
                                 const char *key)
{
    for (size_t i = 0;
         mapping && mapping->type == YAML_MAPPING_NODE && i < yaml_node_length(mapping); i++) {
        struct yaml_pair pair = yaml_file_pair(file, mapping, i);
        if (text_equal(yaml_node_text(pair.key), key))
            return pair.value;
    }
    return NULL;
}

static size_t list_length(const yaml_node_t *node)
{
    return node && node->type == YAML_SEQUENCE_NODE ? yaml_node_length(node) : 0;
}

static const char *text_or(const yaml_node_t *node, const char *fallback)
{
    return FIRST_OF(node ? yaml_node_text(node) : NULL, fallback);
}

static const yaml_node_t *options_of_node(struct yaml_file *file, bool (*is_here)(const char *))
{
    const yaml_node_t *groups = member(file, yaml_file_root(file), "node_confs");
    for (size_t i = 0; i < list_length(groups); i++) {
        const yaml_node_t *group = yaml_file_item(file, groups, i);
        const yaml_node_t *nodes = member(file, group, "nodes");
        bool matches = is_here(text_or(nodes, ""));
        for (size_t j = 0; !matches && j < list_length(nodes); j++)
            matches = is_here(text_or(yaml_file_item(file, nodes, j), ""));
        if (matches)
            return member(file, group, "options");
    }
    return NULL;
}

static const yaml_node_t *option(struct yaml_file *file, const yaml_node_t *own, const char *key)
{
    return member(file, own, key)
               ?: member(file, member(file, yaml_file_root(file), "defaults"), key);
}

int private_dirs_of_namespace(bool (*is_here)(const char *nodes), struct strings *directories,
                              struct error *error)
{
    AUTO_FREE char *path = slurm_config_path("namespace.yaml");
    AUTO_YAML struct yaml_file file = {0};
    /* Slurm does not send this file to a login node. */
    if (yaml_file_load(&file, path, error) < 0)
        return error->kind == ERROR_ABSENT ? 0 : -1;
    const yaml_node_t *own = options_of_node(&file, is_here);
    if (strcasecmp(text_or(option(&file, own, "base_path"), ""), "none") == 0)
        return 0;
    const yaml_node_t *mounts = option(&file, own, "dir_confs");
    for (size_t i = 0; i < list_length(mounts); i++)
        strings_split(directories,
                      text_or(member(&file, yaml_file_item(&file, mounts, i), "path"), ""), "");
    if (list_length(mounts) == 0)
        strings_split(directories, text_or(option(&file, own, "dirs"), DEFAULT_DIRS), ",");
    return 0;
}
