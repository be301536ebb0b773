#include "plan/checks/output_shape.h"

#include "common/path.h"

#include <string.h>

/* Left out are those that common tools give to directories: .parquet, .ckpt, .db, .out and so on.
 */
#define FILE_ENDINGS                                                                               \
    " 7z bai bam bcf bed bin bw bz2 crai cram csi csv dat dcd fa fai fasta fastq fits fq gff gif " \
    "gro gtf gz h5 h5ad hdf5 html ipynb jpeg jpg json jsonl log mat md md5 mp4 nc nii npy npz "    \
    "onnx pdb pdf pickle pkl png pt pth rds safetensors sam sqlite svg tar tbi tgz tif tiff toml " \
    "trr tsv txt txz tzst vcf wav xlsx xml xtc xz yaml yml zip zst "
#define TREE_ENDINGS " d n5 zarr "

enum shape shape_of_name(const char *path)
{
    const char *name = path_name(path);
    const char *dot = strrchr(name, '.');
    if (!dot || dot == name || !text_made_of(dot + 1, ALPHANUMERICS) ||
        text_made_of(dot + 1, DIGITS))
        return SHAPE_TREE;
    AUTO_FREE char *ending = text_lower(text_format(" %s ", dot + 1));
    return strstr(FILE_ENDINGS, ending)   ? SHAPE_FILE
           : strstr(TREE_ENDINGS, ending) ? SHAPE_TREE
                                          : SHAPE_LIKELY_FILE;
}

enum shape shape_of_route(const struct route *route)
{
    const struct rule *rule = route->rule;
    if (rule->kind == RULE_DONE || rule_option(rule, OPTION_PACK))
        return SHAPE_FILE;
    if (route->selection.must_be_directory || rule_option(rule, OPTION_INCLUDE) ||
        rule_option(rule, OPTION_EXCLUDE) || !*rule->path || text_equal(path_name(rule->path), "."))
        return SHAPE_TREE;
    return shape_of_name(route->source.path);
}

char *shape_file_target(const struct route *route)
{
    return path_join(route->target.path, route->into_target ? path_name(route->source.path) : "");
}

bool shape_may_land_inside(const struct route *route)
{
    return route->target.scheme == SCHEME_FILE && !route->into_target &&
           rule_option(route->rule, OPTION_TO) && !rule_option(route->rule, OPTION_PACK) &&
           (shape_of_name(route->target.path) != SHAPE_FILE ||
            path_is_directory(route->target.path));
}
