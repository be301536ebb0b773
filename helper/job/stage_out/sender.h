/* What the hooks share that send one rule's files, and what they have read of each file. */
#pragma once

#include "job/changes/baseline.h"
#include "job/changes/changes.h"
#include "job/changes/exclusion.h"
#include "job/state/job.h"

/* After a file was found half written, its rule and the later ones send only what is harmless. */
enum restraint {
    SEND_ALL,
    SEND_NEW_AND_GROWN, /* nothing is replaced, but a log that only grew */
    SEND_LOGS,          /* what only grew, or is new and was still being written */
};

struct sender {
    const struct round *round;
    struct job *job;
    size_t rule;
    enum restraint restraint;
    struct exclusions exclusions;
    uint64_t settled; /* a file changed after this time may change again unnoticed */
    pthread_mutex_t lock;
    struct u64_map fingerprints; /* a key -> that of the version which was read */
    struct u64_map digests;
    struct u64_map traits;
    struct u64_map end_digests;
};

enum {
    READ_UNRELIABLE = 1, /* the file can change and keep its fingerprint */
    READ_GROWN = 2,      /* it has its baseline's content, and more after it */
    READ_ON_ITS_WAY = 4, /* the journal has been told so */
    READ_APPENDED = 8,   /* only what it has grown by is sent */
};

/* What was found in a file before it was sent. */
struct reading {
    uint64_t digest; /* taken only while the script runs */
    uint64_t traits;
    uint64_t end_digest; /* of what it has grown by */
};

uint64_t sender_key(const struct transfer *transfer, const struct entry *entry);
/* NULL if there is none, or if we have removed its file at the destination. */
const struct baseline *sender_baseline(const struct sender *sender, uint64_t key);

/* Reads the entry, unless this version of it has been read. */
struct reading sender_read(struct sender *sender, const struct entry *entry, uint64_t key);
struct reading sender_last_reading(struct sender *sender, uint64_t key);
void sender_set_trait(struct sender *sender, uint64_t key, uint64_t trait, bool has_it);
/* Reads again the bytes that were sent, which tells whether they are those of the digest. */
bool sender_is_as_read(struct sender *sender, const struct entry *entry, uint64_t key);
/* Whether sending the entry takes nothing from the destination: it is new there, or has grown. */
bool sender_extends_destination(struct sender *sender, const struct entry *entry, uint64_t key);
void sender_free(struct sender *sender);
