#include "net/xml.h"

#include <expat.h>
#include <stdlib.h>
#include <string.h>

#define LONGEST_PATH 1024

struct reader {
    XML_Parser parser;
    xml_visitor *visit;
    void *context;
    struct buffer path;
    struct buffer text;
};

static void on_start(void *context, const char *name, const char **attributes)
{
    struct reader *reader = context;
    if (reader->path.length > 0)
        buffer_add_char(&reader->path, '/');
    buffer_add_text(&reader->path, name);
    for (; attributes[0]; attributes += 2)
        if (text_equal(attributes[1], "true"))
            buffer_add_format(&reader->path, "[%s]", attributes[0]);
    buffer_truncate(&reader->text, 0);
    if (reader->path.length > LONGEST_PATH)
        XML_StopParser(reader->parser, XML_FALSE);
}

/* No store declares entities, and they could make a small reply expand to gigabytes. */
static void on_doctype(void *context, const char *name, const char *system_id,
                       const char *public_id, int has_subset)
{
    (void)name, (void)system_id, (void)public_id, (void)has_subset;
    XML_StopParser(((struct reader *)context)->parser, XML_FALSE);
}

static void on_text(void *context, const char *text, int length)
{
    buffer_add(&((struct reader *)context)->text, text, (size_t)length);
}

static void on_end(void *context, const char *name)
{
    struct reader *reader = context;
    reader->visit(reader->context, buffer_text(&reader->path), buffer_text(&reader->text));
    (void)name;
    const char *slash = strrchr(buffer_text(&reader->path), '/');
    buffer_truncate(&reader->path, slash ? (size_t)(slash - reader->path.data) : 0);
    buffer_truncate(&reader->text, 0);
}

int xml_visit(const struct buffer *document, xml_visitor *visit, void *context, struct error *error)
{
    struct reader reader = {memory_checked(XML_ParserCreate(NULL)), visit, context, {0}, {0}};
    XML_SetUserData(reader.parser, &reader);
    XML_SetElementHandler(reader.parser, on_start, on_end);
    XML_SetStartDoctypeDeclHandler(reader.parser, on_doctype);
    XML_SetCharacterDataHandler(reader.parser, on_text);
    /* A slow operation sends blanks first, to keep the connection alive. */
    size_t blanks = strspn(buffer_text(document), " \t\r\n");
    int result = 0;
    if (XML_Parse(reader.parser, buffer_text(document) + blanks, (int)(document->length - blanks),
                  XML_TRUE) != XML_STATUS_OK)
        result = error_set_kind(error, ERROR_TRANSIENT, "the server's reply is not whole XML (%s)",
                                XML_ErrorString(XML_GetErrorCode(reader.parser)));
    XML_ParserFree(reader.parser);
    buffer_free(&reader.path);
    buffer_free(&reader.text);
    return result;
}

struct search {
    const char *path;
    char *found;
};

static void keep_first(void *context, const char *path, const char *text)
{
    struct search *search = context;
    if (!search->found && strcmp(path, search->path) == 0)
        search->found = text_copy(text);
}

char *xml_find(const struct buffer *document, const char *path)
{
    struct search search = {.path = path};
    struct error ignored;
    if (xml_visit(document, keep_first, &search, &ignored) < 0)
        text_replace(&search.found, NULL);
    return search.found;
}

void xml_add_escaped(struct buffer *document, const char *text)
{
    for (; *text; text++)
        if (strchr("<>&", *text))
            buffer_add_format(document, "&#%d;", *text);
        else
            buffer_add_char(document, *text);
}
