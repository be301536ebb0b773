/* The target for the batches of pieces that nodes pass on, and the descriptions in them. */
#include "fuzz.h"
#include "sharing/wire.h"

static const struct manifest_entry ENTRY = {.size = 5, .version = "listed", .name = "file"};

/* A description that has been read once stays the same from node to node. */
static void check_description(struct piece_record record, struct object *object)
{
    struct stat status = {0};
    struct buffer written[2] = {0};
    if (!wire_read_description(&record, &ENTRY, object, &status))
        return;
    for (size_t i = 0; i < COUNT_OF(written); i++) {
        REQUIRE((object ? object->size : (uint64_t)status.st_size) == ENTRY.size);
        wire_describe(&written[i], &ENTRY, object, &status);
        record.description = written[i].data;
        record.description_length = written[i].length;
        REQUIRE(wire_read_description(&record, &ENTRY, object, &status));
    }
    REQUIRE(written[0].length == written[1].length &&
            memcmp(written[0].data, written[1].data, written[0].length) == 0);
    buffer_free(&written[0]);
    buffer_free(&written[1]);
}

static void check_round_trip(const struct piece_record *record)
{
    AUTO_BUFFER struct buffer batch = {0};
    memcpy(wire_add(&batch, record), record->bytes, record->length);
    struct manifest rest = {batch.data, batch.length};
    struct piece_record again;
    REQUIRE(wire_next(&rest, &again) && rest.length == 0);
    REQUIRE(again.piece == record->piece && again.is_refused == record->is_refused &&
            again.proof.crc == record->proof.crc &&
            again.proof.cached_on == record->proof.cached_on);
    REQUIRE(again.description_length == record->description_length &&
            memcmp(again.description, record->description, again.description_length) == 0);
    REQUIRE(again.length == record->length &&
            memcmp(again.bytes, record->bytes, again.length) == 0);
}

void fuzz_batch(const struct buffer *input)
{
    struct manifest rest = {input->data, input->length};
    for (struct piece_record record; wire_next(&rest, &record);) {
        REQUIRE(rest.records + rest.length == input->data + input->length);
        check_round_trip(&record);
        check_description(record, &(struct object){0});
        check_description(record, NULL);
    }
}
