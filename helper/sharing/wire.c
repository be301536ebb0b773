#include "sharing/wire.h"

#include <endian.h>
#include <string.h>

/* A record is these, in four bytes each, and then the description and the piece. */
enum {
    PIECE,
    IS_REFUSED,
    CRC,
    CACHED_ON,
    DESCRIPTION_LENGTH,
    LENGTH,
    HEADER_FIELDS
};
/* An object's description is these, in eight bytes each, its checksum and any other version. */
enum {
    MODIFIED,
    ALGORITHM,
    PARTS,
    ORIGIN,
    OBJECT_MODE,
    OBJECT_FIELDS
};
enum {
    MODE,
    INODE,
    BLOCKS,
    READ,
    READ_NANO,
    WRITTEN,
    WRITTEN_NANO,
    FILE_FIELDS
};

uint32_t wire_crc(const char *bytes, size_t length)
{
    uint32_t crc;
    memcpy(&crc, checksum_of(CHECKSUM_CRC32C, bytes, length).bytes, sizeof(crc));
    return be32toh(crc);
}

void wire_begin_batch(struct buffer *batch)
{
    buffer_truncate(batch, 0);
    buffer_extend(batch, sizeof(uint32_t));
}

char *wire_add(struct buffer *batch, const struct piece_record *record)
{
    uint32_t header[HEADER_FIELDS] = {[PIECE] = htole32((uint32_t)record->piece),
                                      [IS_REFUSED] = htole32(record->is_refused),
                                      [DESCRIPTION_LENGTH] =
                                          htole32((uint32_t)record->description_length),
                                      [LENGTH] = htole32((uint32_t)record->length)};
    size_t start = batch->length;
    buffer_add(batch, header, sizeof(header));
    wire_set_proof(batch, start, record->proof);
    buffer_add(batch, record->description, record->description_length);
    return buffer_extend(batch, record->length);
}

void wire_set_proof(struct buffer *batch, size_t start, struct piece_proof proof)
{
    uint32_t fields[] = {htole32(proof.crc), htole32(proof.cached_on)};
    memcpy(batch->data + start + CRC * sizeof(uint32_t), fields, sizeof(fields));
}

void wire_end_batch(struct buffer *batch)
{
    uint32_t length = htole32((uint32_t)(batch->length - sizeof(length)));
    memcpy(batch->data, &length, sizeof(length));
}

bool wire_next(struct manifest *rest, struct piece_record *record)
{
    uint32_t header[HEADER_FIELDS];
    if (rest->length < sizeof(header))
        return false;
    memcpy(header, rest->records, sizeof(header));
    size_t described = sizeof(header) + le32toh(header[DESCRIPTION_LENGTH]);
    size_t size = described + le32toh(header[LENGTH]);
    if (size > rest->length)
        return false;
    *record = (struct piece_record){le32toh(header[PIECE]),
                                    header[IS_REFUSED] != 0,
                                    {le32toh(header[CRC]), le32toh(header[CACHED_ON])},
                                    rest->records + sizeof(header),
                                    described - sizeof(header),
                                    rest->records + described,
                                    size - described};
    *rest = (struct manifest){rest->records + size, rest->length - size};
    return true;
}

static void add_fields(struct buffer *description, const int64_t *fields, size_t count)
{
    for (size_t i = 0; i < count; i++)
        buffer_add(description, &(uint64_t){htole64((uint64_t)fields[i])}, sizeof(uint64_t));
}

void wire_describe(struct buffer *description, const struct manifest_entry *entry,
                   const struct object *object, const struct stat *status)
{
    if (!object) {
        int64_t fields[FILE_FIELDS] = {[MODE] = status->st_mode,
                                       [INODE] = (int64_t)status->st_ino,
                                       [BLOCKS] = status->st_blocks,
                                       [READ] = status->st_atim.tv_sec,
                                       [READ_NANO] = status->st_atim.tv_nsec,
                                       [WRITTEN] = status->st_mtim.tv_sec,
                                       [WRITTEN_NANO] = status->st_mtim.tv_nsec};
        add_fields(description, fields, FILE_FIELDS);
        return;
    }
    int64_t fields[OBJECT_FIELDS] = {[MODIFIED] = object->modified,
                                     [ALGORITHM] = object->checksum.algorithm,
                                     [PARTS] = object->checksum.parts,
                                     [ORIGIN] = object->checksum_origin,
                                     [OBJECT_MODE] = object->mode};
    add_fields(description, fields, OBJECT_FIELDS);
    buffer_add(description, object->checksum.bytes, checksum_size(object->checksum.algorithm));
    if (!text_equal(object->version, entry->version))
        buffer_add_text(description, object->version);
}

static bool take_fields(struct manifest *rest, int64_t *fields, size_t count)
{
    size_t size = count * sizeof(*fields);
    if (rest->length < size)
        return false;
    memcpy(fields, rest->records, size);
    for (size_t i = 0; i < count; i++)
        fields[i] = (int64_t)le64toh((uint64_t)fields[i]);
    *rest = (struct manifest){rest->records + size, rest->length - size};
    return true;
}

static bool read_status(struct manifest rest, struct stat *status)
{
    int64_t fields[FILE_FIELDS];
    if (!take_fields(&rest, fields, FILE_FIELDS))
        return false;
    status->st_mode = (mode_t)fields[MODE];
    status->st_ino = (ino_t)fields[INODE];
    status->st_blocks = (blkcnt_t)(fields[BLOCKS] & UINT32_MAX);
    status->st_atim = (struct timespec){fields[READ], fields[READ_NANO]};
    status->st_mtim = (struct timespec){fields[WRITTEN], fields[WRITTEN_NANO]};
    return true;
}

static bool read_object(struct manifest rest, struct object *object)
{
    int64_t fields[OBJECT_FIELDS];
    if (!take_fields(&rest, fields, OBJECT_FIELDS) ||
        (uint64_t)fields[ALGORITHM] > CHECKSUM_CRC64NVME ||
        (uint64_t)fields[ORIGIN] > CHECKSUM_FROM_METADATA)
        return false;
    object->modified = fields[MODIFIED];
    object->mode = (unsigned)fields[OBJECT_MODE];
    object->checksum_origin = (enum checksum_origin)fields[ORIGIN];
    object->checksum =
        (struct checksum){(enum checksum_algorithm)fields[ALGORITHM], (unsigned)fields[PARTS]};
    size_t size = checksum_size(object->checksum.algorithm);
    if (rest.length < size || rest.length - size >= sizeof(object->version))
        return false;
    memcpy(object->checksum.bytes, rest.records, size);
    if (rest.length > size) {
        memcpy(object->version, rest.records + size, rest.length - size);
        object->version[rest.length - size] = '\0';
    }
    return true;
}

bool wire_read_description(const struct piece_record *record, const struct manifest_entry *entry,
                           struct object *object, struct stat *status)
{
    struct manifest rest = {record->description, record->description_length};
    if (!object) {
        *status = (struct stat){.st_size = (off_t)entry->size};
        return read_status(rest, status);
    }
    *object = (struct object){entry->size};
    text_fit(object->version, sizeof(object->version), entry->version);
    return read_object(rest, object);
}
