#include "engine/archive/decompress.h"

#include "engine/archive/libarchive.h"

#include <isa-l/igzip_lib.h>
#include <stdlib.h>
#include <string.h>

struct decoder {
    decompress_source *source;
    void *context;
    char *complaint;
    bool ended;
    struct archive *filters; /* NULL for gzip, whose checksum libarchive would not look at */
    bool opened;
    struct inflate_state gzip;
    size_t magic_seen; /* how many bytes of the current gzip stream's start */
    uint8_t block[BLOCK_SIZE];
};

static void add_filters(struct archive *filters)
{
    libarchive.read_support_filter_zstd(filters);
    libarchive.read_support_filter_xz(filters);
    libarchive.read_support_filter_bzip2(filters);
    libarchive.read_support_filter_lz4(filters);
    libarchive.read_support_filter_lzip(filters);
    libarchive.read_support_filter_lzma(filters);
    libarchive.read_support_filter_compress(filters);
}

struct decoder *decompress_new(enum contents contents, decompress_source *source, void *context)
{
    struct decoder *decoder = memory_new(sizeof(*decoder));
    decoder->source = source;
    decoder->context = context;
    isal_inflate_init(&decoder->gzip);
    decoder->gzip.crc_flag = ISAL_GZIP;
    if (contents == CONTENTS_GZIP)
        return decoder;
    decoder->filters = memory_checked(libarchive.read_new());
    if (contents == CONTENTS_COMPRESSED)
        add_filters(decoder->filters);
    libarchive.read_support_format_raw(decoder->filters);
    libarchive.read_support_format_empty(decoder->filters);
    return decoder;
}

static ssize_t complain(struct decoder *decoder, const char *complaint)
{
    decoder->complaint = text_copy(complaint);
    return -1;
}

/*
 * A gzip file may be several streams in a row. Like gzip, we ignore what else follows them. If that
 * was a damaged stream after all, the tar lacks its end.
 */
static ssize_t read_gzip(struct decoder *decoder, const void **bytes)
{
    struct inflate_state *gzip = &decoder->gzip;
    *bytes = gzip->next_out = decoder->block;
    gzip->avail_out = sizeof(decoder->block);
    while (gzip->avail_out == sizeof(decoder->block)) {
        const void *input = gzip->next_in;
        ssize_t count = gzip->avail_in ?: decoder->source(decoder->context, &input);
        if (count < 0)
            return -1;
        if (gzip->block_state == ISAL_BLOCK_FINISH) {
            if (count == 0)
                return 0;
            isal_inflate_reset(gzip);
            decoder->magic_seen = 0;
        }
        for (ssize_t i = 0; i < count && decoder->magic_seen < strlen(GZIP_MAGIC); i++)
            if (((const char *)input)[i] != GZIP_MAGIC[decoder->magic_seen++])
                return 0;
        if (count == 0 && decoder->magic_seen < strlen(GZIP_MAGIC))
            return 0;
        gzip->next_in = (uint8_t *)input;
        gzip->avail_in = (uint32_t)count;
        if (isal_inflate(gzip) != ISAL_DECOMP_OK)
            return complain(decoder, "its gzip data is damaged");
        if (count == 0 && gzip->avail_out == sizeof(decoder->block) &&
            gzip->block_state != ISAL_BLOCK_FINISH)
            return complain(decoder, "it is cut short");
    }
    return (ssize_t)(sizeof(decoder->block) - gzip->avail_out);
}

static la_ssize_t feed(struct archive *archive, void *context, const void **bytes)
{
    (void)archive;
    struct decoder *decoder = context;
    return decoder->source(decoder->context, bytes);
}

static ssize_t read_filtered(struct decoder *decoder, const void **bytes)
{
    struct archive *filters = decoder->filters;
    struct archive_entry *header;
    size_t length = 0;
    la_int64_t offset;
    int status = ARCHIVE_OK;
    if (!decoder->opened)
        status = libarchive.read_open(filters, decoder, NULL, feed, NULL)
                     ?: libarchive.read_next_header(filters, &header);
    decoder->opened = true;
    if (status == ARCHIVE_OK)
        status = libarchive.read_data_block(filters, bytes, &length, &offset);
    if (status >= ARCHIVE_OK)
        return (ssize_t)length;
    /* libarchive cannot tell these apart. */
    decoder->complaint =
        text_format("%s; it may be damaged, cut short or followed by other bytes",
                    FIRST_OF(libarchive.error_string(filters), "it cannot be decompressed"));
    return -1;
}

ssize_t decompress_read(struct decoder *decoder, const void **bytes)
{
    if (decoder->complaint || decoder->ended)
        return decoder->ended ? 0 : -1;
    ssize_t count = decoder->filters ? read_filtered(decoder, bytes) : read_gzip(decoder, bytes);
    decoder->ended = count == 0;
    return count;
}

const char *decompress_complaint(const struct decoder *decoder)
{
    return decoder ? decoder->complaint : NULL;
}

void decompress_free(struct decoder *decoder)
{
    if (!decoder)
        return;
    libarchive.read_free(decoder->filters);
    free(decoder->complaint);
    free(decoder);
}
