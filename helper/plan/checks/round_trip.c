#include "plan/checks/round_trip.h"

#include "common/path.h"
#include "plan/checks/output_shape.h"

#include <unistd.h>

/* Only a file system can be asked; a store's object goes by its name. */
static bool is_tree(const struct route *input, const struct route *output, bool is_whole_input)
{
    const char *path = is_whole_input ? input->source.path : output->target.path;
    if (input->source.scheme == SCHEME_FILE && access(path, F_OK) == 0)
        return path_is_directory(path);
    return is_whole_input && (input->selection.must_be_directory ||
                              (text_equal(input->target.path, output->source.path) &&
                               output->selection.must_be_directory) ||
                              shape_of_name(path) == SHAPE_TREE);
}

const char *round_trip_tree(const struct route *input, const struct route *output,
                            const char *stage_dir)
{
    const char *in_output = path_below(output->source.path, input->target.path);
    const char *in_input = in_output ? NULL : path_below(input->target.path, output->source.path);
    if ((!in_output && !in_input) || rule_deletion(output->rule) != DELETE_UNSTATED ||
        rule_option(output->rule, OPTION_PACK) || rule_option(input->rule, OPTION_EXTRACT) ||
        selection_is_glob(&output->selection) || input->source.scheme != output->target.scheme ||
        !text_equal(input->source.bucket, output->target.bucket) ||
        !text_equal(rule_option(input->rule, OPTION_ENDPOINT),
                    rule_option(output->rule, OPTION_ENDPOINT)))
        return NULL;
    const char *rest = in_output ? path_below(output->target.path, input->source.path)
                                 : path_below(input->source.path, output->target.path);
    const char *name = path_below(stage_dir, in_output ? input->target.path : output->source.path);
    return name && *name && text_equal(rest, in_output ? in_output : in_input) &&
                   is_tree(input, output, in_output != NULL)
               ? name
               : NULL;
}
