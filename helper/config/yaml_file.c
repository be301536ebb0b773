#include "config/yaml_file.h"

#include "common/io.h"
#include "common/units.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define LARGEST_FILE (16 * MIB)
#define DEEPEST 16
#define MOST_ANCHORS 1000
#define MOST_NODES 1000000

static int explain(const char *path, const yaml_parser_t *parser, struct error *error)
{
    if (parser->error == YAML_READER_ERROR)
        return error_set(error, "%s: %s at byte %zu; save it as UTF-8", path, parser->problem,
                         parser->problem_offset);
    const char *advice = "";
    if (parser->problem && strstr(parser->problem, "cannot start any token"))
        advice =
            "; indent with spaces, not tabs, quote a value that starts with %, and remove any ```";
    else if (parser->problem && strstr(parser->problem, "mapping values"))
        advice = "; line up the keys of one entry, and put a plain space after each ':'";
    else if (parser->problem &&
             (strstr(parser->problem, "alias") || strstr(parser->problem, "alphabetic")))
        advice = "; quote a value that starts with *";
    return error_set(error, "%s:%zu:%zu: %s%s", path, parser->problem_mark.line + 1,
                     parser->problem_mark.column + 1, parser->problem, advice);
}

/* libyaml takes quadratic time over deep nesting and many anchors, so those are refused first. */
static int check_shape(const char *path, yaml_parser_t *parser, struct error *error)
{
    int depth = 0;
    int anchors = 0;
    int documents = 0;
    int nodes = 0;
    for (yaml_event_type_t type = YAML_NO_EVENT; type != YAML_STREAM_END_EVENT;) {
        yaml_event_t event;
        if (!yaml_parser_parse(parser, &event))
            return explain(path, parser, error);
        type = event.type;
        bool opens = type == YAML_MAPPING_START_EVENT || type == YAML_SEQUENCE_START_EVENT;
        depth += opens - (type == YAML_MAPPING_END_EVENT || type == YAML_SEQUENCE_END_EVENT);
        anchors += (opens || type == YAML_SCALAR_EVENT) && event.data.scalar.anchor;
        nodes += opens || type == YAML_SCALAR_EVENT;
        documents += depth == 1 && opens;
        size_t line = event.start_mark.line + 1;
        yaml_event_delete(&event);
        if (depth > DEEPEST)
            return error_set(error, "%s:%zu: more than %d levels of nesting", path, line, DEEPEST);
        if (anchors > MOST_ANCHORS)
            return error_set(error, "%s:%zu: more than %d anchors", path, line, MOST_ANCHORS);
        if (nodes > MOST_NODES)
            return error_set(error, "%s:%zu: more than %d keys and values", path, line, MOST_NODES);
        if (documents > 1)
            return error_set(error, "%s:%zu: a second document; remove the '---' before it", path,
                             line);
    }
    return 0;
}

struct extent {
    size_t nodes;
    size_t bytes;
};

/* Adds up the node as its readers will see it, with every alias spelled out. */
static bool fits(struct yaml_file *file, const yaml_node_t *node, int depth, struct extent *extent)
{
    extent->bytes += node->type == YAML_SCALAR_NODE ? node->data.scalar.length : 0;
    bool good = ++extent->nodes <= MOST_NODES && extent->bytes <= LARGEST_FILE && depth <= DEEPEST;
    for (size_t i = 0; good && i < yaml_node_length(node); i++) {
        if (node->type == YAML_SEQUENCE_NODE) {
            good = fits(file, yaml_file_item(file, node, i), depth + 1, extent);
        } else {
            struct yaml_pair pair = yaml_file_pair(file, node, i);
            good = fits(file, pair.key, depth + 1, extent) &&
                   fits(file, pair.value, depth + 1, extent);
        }
    }
    return good;
}

int yaml_file_load(struct yaml_file *file, const char *path, struct error *error)
{
    AUTO_BUFFER struct buffer text = {0};
    *file = (struct yaml_file){.path = path};
    int result = io_read_file(path, LARGEST_FILE, &text, error);
    for (int pass = 0; result == 0 && pass < 2; pass++) {
        yaml_parser_t parser;
        yaml_parser_initialize(&parser);
        yaml_parser_set_input_string(&parser, (const unsigned char *)text.data, text.length);
        if (pass == 0)
            result = check_shape(path, &parser, error);
        else if (!(file->loaded = yaml_parser_load(&parser, &file->document)))
            result = explain(path, &parser, error);
        yaml_parser_delete(&parser);
    }
    if (result == 0 && yaml_file_root(file) &&
        !fits(file, yaml_file_root(file), 0, &(struct extent){0}))
        return error_set(error,
                         "%s: its aliases expand to more than %s, %d keys and values, or %d levels",
                         path, units_size(LARGEST_FILE).text, MOST_NODES, DEEPEST);
    return result;
}

void yaml_file_free(struct yaml_file *file)
{
    if (file->loaded)
        yaml_document_delete(&file->document);
    file->loaded = false;
}

yaml_node_t *yaml_file_root(struct yaml_file *file)
{
    return yaml_document_get_root_node(&file->document);
}

size_t yaml_node_length(const yaml_node_t *node)
{
    if (node && node->type == YAML_MAPPING_NODE)
        return (size_t)(node->data.mapping.pairs.top - node->data.mapping.pairs.start);
    if (node && node->type == YAML_SEQUENCE_NODE)
        return (size_t)(node->data.sequence.items.top - node->data.sequence.items.start);
    return 0;
}

struct yaml_pair yaml_file_pair(struct yaml_file *file, const yaml_node_t *mapping, size_t index)
{
    const yaml_node_pair_t *pair = &mapping->data.mapping.pairs.start[index];
    return (struct yaml_pair){yaml_document_get_node(&file->document, pair->key),
                              yaml_document_get_node(&file->document, pair->value)};
}

yaml_node_t *yaml_file_item(struct yaml_file *file, const yaml_node_t *list, size_t index)
{
    return yaml_document_get_node(&file->document, list->data.sequence.items.start[index]);
}

const char *yaml_node_text(const yaml_node_t *node)
{
    const char *text =
        node && node->type == YAML_SCALAR_NODE ? (const char *)node->data.scalar.value : NULL;
    return text && strlen(text) == node->data.scalar.length ? text : NULL;
}

char *yaml_node_key(const yaml_node_t *node)
{
    const char *text = yaml_node_text(node);
    char *key = text_copy(text ? text + strspn(text, "-") : "");
    for (char *at = key; *at; at++)
        *at = (char)(*at == '_' ? '-' : tolower((unsigned char)*at));
    return key;
}

int yaml_node_flag(const yaml_node_t *node, bool *flag, struct error *error)
{
    static const char *const WORDS[] = {"false", "true", "no", "yes", "off", "on"};
    const char *text = yaml_node_text(node);
    for (size_t i = 0; text && i < COUNT_OF(WORDS); i++)
        if (strcasecmp(text, WORDS[i]) == 0) {
            *flag = i % 2;
            return 0;
        }
    return error_set(error, "expected true or false");
}

static int by_text(const void *left, const void *right)
{
    const yaml_node_t *a = *(yaml_node_t *const *)left;
    const yaml_node_t *b = *(yaml_node_t *const *)right;
    int order = strcmp(yaml_node_text(a), yaml_node_text(b));
    return order ? order : (a > b) - (a < b);
}

int yaml_file_expect_mapping(struct yaml_file *file, const yaml_node_t *node, const char *of,
                             struct error *error)
{
    if (!node || text_equal(yaml_node_text(node), ""))
        return 0;
    size_t count = yaml_node_length(node);
    AUTO_FREE yaml_node_t **keys = memory_new(count * sizeof(yaml_node_t *));
    bool is_mapping = node->type == YAML_MAPPING_NODE;
    for (size_t i = 0; is_mapping && i < count; i++)
        is_mapping = yaml_node_text(keys[i] = yaml_file_pair(file, node, i).key) != NULL;
    if (!is_mapping) {
        error_set(error, "expected %s, as lines of 'KEY: VALUE'", of);
        return yaml_file_locate(file, node, error);
    }
    qsort(keys, count, sizeof(yaml_node_t *), by_text);
    for (size_t i = 1; i < count; i++)
        if (text_equal(yaml_node_text(keys[i - 1]), yaml_node_text(keys[i]))) {
            error_set(error, "'%s' is given twice", yaml_node_text(keys[i]));
            return yaml_file_locate(file, keys[i], error);
        }
    return 0;
}

int yaml_file_locate(const struct yaml_file *file, const yaml_node_t *node, struct error *error)
{
    return error_prefix(error, "%s:%zu:%zu", file->path, node->start_mark.line + 1,
                        node->start_mark.column + 1);
}
