#include "auth/keyring.h"

#include "auth/sources.h"
#include "common/clock.h"

#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/param.h>

#define LONGEST_MARGIN 900.0
#define SHORTEST_INTERVAL 0.5
/* A failure answers for everyone who asks this soon after it. */
#define FAILURE_SECONDS 0.5
#define IDLE_RETRY_SECONDS 30.0
#define REJECTION_SECONDS 5.0

struct identity {
    struct keyring *keyring;
    char *name;
    struct credentials **history; /* the last is current; requests in flight may hold the others */
    size_t count;
    double refresh_at;
    bool refreshing;
    double failed_at;
    struct error failure;
    double rejected_at;
};

struct keyring {
    pthread_mutex_t lock;
    pthread_cond_t change;
    struct identity **identities;
    size_t count;
    struct keyring_hooks hooks;
    pthread_t refresher;
    bool has_refresher;
    atomic_bool stopping;
};

struct keyring *keyring_new(void)
{
    struct keyring *keyring = memory_new(sizeof(*keyring));
    pthread_mutex_init(&keyring->lock, NULL);
    pthread_cond_init(&keyring->change, NULL);
    return keyring;
}

void keyring_hook(struct keyring *keyring, const struct keyring_hooks *hooks)
{
    keyring->hooks = *hooks;
}

struct identity *keyring_identity(struct keyring *keyring, const char *name)
{
    struct identity *identity = NULL;
    pthread_mutex_lock(&keyring->lock);
    for (size_t i = 0; i < keyring->count; i++)
        if (text_equal(keyring->identities[i]->name, name))
            identity = keyring->identities[i];
    if (!identity) {
        identity = *ARRAY_APPEND(keyring->identities, keyring->count) =
            memory_new(sizeof(*identity));
        *identity = (struct identity){keyring, text_copy(name)};
        pthread_cond_broadcast(&keyring->change);
    }
    pthread_mutex_unlock(&keyring->lock);
    return identity;
}

const char *keyring_find(struct keyring *keyring, const char *prefix)
{
    const char *name = NULL;
    pthread_mutex_lock(&keyring->lock);
    for (size_t i = keyring->count; i-- > 0;)
        if (text_starts(keyring->identities[i]->name, prefix) && !text_equal(name, prefix))
            name = keyring->identities[i]->name;
    pthread_mutex_unlock(&keyring->lock);
    return name;
}

static const struct credentials *current(const struct identity *identity)
{
    return identity->count > 0 ? identity->history[identity->count - 1] : NULL;
}

bool keyring_has_machine_identity(struct keyring *keyring, const char *name)
{
    bool has = false;
    pthread_mutex_lock(&keyring->lock);
    for (size_t i = 0; i < keyring->count; i++) {
        const struct credentials *credentials = current(keyring->identities[i]);
        has |= text_equal(keyring->identities[i]->name, name) && credentials &&
               credentials->of_machine;
    }
    pthread_mutex_unlock(&keyring->lock);
    return has;
}

static bool is_valid(const struct credentials *credentials)
{
    return credentials && (!(credentials->expires > 0) || credentials->expires > clock_wall());
}

static void schedule(struct identity *identity)
{
    const struct credentials *credentials = current(identity);
    double now = clock_wall();
    double left = credentials->expires - now;
    identity->refresh_at = credentials->expires > 0
                               ? now + MAX(left - MIN(left / 2, LONGEST_MARGIN), SHORTEST_INTERVAL)
                               : INFINITY;
}

/* Takes `fresh` over. Returns whether it differs from what there was. */
static bool adopt(struct identity *identity, struct credentials *fresh)
{
    const struct credentials *old = current(identity);
    bool differs = !old || credentials_fingerprint(old) != credentials_fingerprint(fresh) ||
                   fresh->expires > old->expires;
    if (differs) {
        struct credentials *kept = *ARRAY_APPEND(identity->history, identity->count) =
            memory_new(sizeof(*kept));
        *kept = *fresh;
    } else {
        credentials_clear(fresh);
    }
    schedule(identity);
    return differs;
}

static int fetch(struct identity *identity, uint64_t rejected, struct credentials *fresh,
                 struct call *call)
{
    const struct keyring_hooks *hooks = &identity->keyring->hooks;
    enum upstream_answer answer = hooks->upstream ? hooks->upstream(hooks->context, identity->name,
                                                                    rejected, fresh, &call->error)
                                                  : UPSTREAM_DECLINED;
    if (answer == UPSTREAM_DECLINED ? sources_resolve(identity->name, fresh, call) == 0
                                    : answer == UPSTREAM_GIVEN)
        return 0;
    /* Otherwise a missing token file would pass for a missing object. */
    enum error_kind *kind = &call->error.kind;
    if (*kind != ERROR_TRANSIENT && *kind != ERROR_THROTTLED && *kind != ERROR_CANCELLED)
        *kind = ERROR_FAILED;
    credentials_clear(fresh);
    return -1;
}

/* Called and returns with the lock held. */
static void refresh(struct identity *identity, uint64_t rejected, const atomic_bool *cancelled)
{
    struct keyring *keyring = identity->keyring;
    struct credentials fresh = {0};
    struct call call = {cancelled};
    identity->refreshing = true;
    pthread_mutex_unlock(&keyring->lock);
    int result = fetch(identity, rejected, &fresh, &call);
    pthread_mutex_lock(&keyring->lock);
    /* A source that has nothing just now must not turn a job anonymous halfway. */
    if (result == 0 && credentials_exist(current(identity)) && !credentials_exist(&fresh)) {
        result = error_set_kind(&call.error, ERROR_TRANSIENT,
                                "the credentials from %s cannot be renewed",
                                current(identity)->fields[CREDENTIAL_ORIGIN]);
        credentials_clear(&fresh);
    }
    if (result == 0 && adopt(identity, &fresh) && keyring->hooks.changed) {
        pthread_mutex_unlock(&keyring->lock);
        keyring->hooks.changed(keyring->hooks.context);
        pthread_mutex_lock(&keyring->lock);
    } else if (result < 0 && is_valid(current(identity))) {
        schedule(identity);
    }
    identity->failed_at = result < 0 && call.error.kind != ERROR_CANCELLED ? clock_wall() : 0;
    identity->failure = call.error;
    identity->refreshing = false;
    pthread_cond_broadcast(&keyring->change);
}

const struct credentials *identity_get(struct identity *identity, struct call *call)
{
    struct keyring *keyring = identity->keyring;
    pthread_mutex_lock(&keyring->lock);
    while (identity->refreshing && !is_valid(current(identity)))
        pthread_cond_wait(&keyring->change, &keyring->lock);
    double now = clock_wall();
    if (!identity->refreshing && now >= identity->refresh_at &&
        now - identity->failed_at > FAILURE_SECONDS)
        refresh(identity, 0, call->cancelled);
    /* If a source hands out what looks expired, our clock may be wrong: the store decides. */
    const struct credentials *credentials = current(identity);
    if (!credentials || (!is_valid(credentials) && identity->failed_at > 0)) {
        call->error = identity->failure;
        credentials = NULL;
    }
    pthread_mutex_unlock(&keyring->lock);
    return credentials;
}

bool identity_reject(struct identity *identity, uint64_t fingerprint, struct call *call)
{
    struct keyring *keyring = identity->keyring;
    pthread_mutex_lock(&keyring->lock);
    while (identity->refreshing)
        pthread_cond_wait(&keyring->change, &keyring->lock);
    bool is_current =
        current(identity) && credentials_fingerprint(current(identity)) == fingerprint;
    if (is_current && clock_wall() - identity->rejected_at > REJECTION_SECONDS) {
        refresh(identity, fingerprint, call->cancelled);
        is_current = credentials_fingerprint(current(identity)) == fingerprint;
        identity->rejected_at = is_current ? clock_wall() : 0;
    }
    pthread_mutex_unlock(&keyring->lock);
    return !is_current;
}

static double due_at(const struct identity *identity)
{
    /* A source that hands out expired credentials is not asked twice a second for nobody. */
    const struct credentials *credentials = current(identity);
    bool came_expired = credentials && credentials->expires > 0 &&
                        identity->refresh_at - SHORTEST_INTERVAL >= credentials->expires;
    return MAX(identity->refresh_at + (came_expired ? IDLE_RETRY_SECONDS : 0),
               identity->failed_at > 0 ? identity->failed_at + IDLE_RETRY_SECONDS : 0);
}

static void *keep_fresh(void *context)
{
    struct keyring *keyring = context;
    pthread_mutex_lock(&keyring->lock);
    while (!keyring->stopping) {
        struct identity *next = NULL;
        for (size_t i = 0; i < keyring->count; i++)
            if (!keyring->identities[i]->refreshing &&
                (!next || due_at(keyring->identities[i]) < due_at(next)))
                next = keyring->identities[i];
        double when = next ? due_at(next) : INFINITY;
        if (!next || isinf(when))
            pthread_cond_wait(&keyring->change, &keyring->lock);
        else if (when > clock_wall())
            pthread_cond_timedwait(
                &keyring->change, &keyring->lock,
                &(struct timespec){(time_t)when, (long)((when - (double)(time_t)when) * 1e9)});
        else
            refresh(next, 0, &keyring->stopping);
    }
    pthread_mutex_unlock(&keyring->lock);
    return NULL;
}

void keyring_keep_fresh(struct keyring *keyring)
{
    if (!keyring->has_refresher)
        keyring->has_refresher =
            pthread_create(&keyring->refresher, NULL, keep_fresh, keyring) == 0;
}

void keyring_stop_refreshing(struct keyring *keyring)
{
    if (!keyring->has_refresher)
        return;
    pthread_mutex_lock(&keyring->lock);
    keyring->stopping = true;
    pthread_cond_broadcast(&keyring->change);
    pthread_mutex_unlock(&keyring->lock);
    pthread_join(keyring->refresher, NULL);
    keyring->stopping = false;
    keyring->has_refresher = false;
}

struct json_object *keyring_export(struct keyring *keyring, bool with_machine)
{
    struct json_object *exported = json_object_new_object();
    pthread_mutex_lock(&keyring->lock);
    for (size_t i = 0; i < keyring->count; i++) {
        const struct credentials *credentials = current(keyring->identities[i]);
        if (credentials && (with_machine || !credentials->of_machine))
            json_object_object_add(exported, keyring->identities[i]->name,
                                   credentials_to_json(credentials));
    }
    pthread_mutex_unlock(&keyring->lock);
    return exported;
}

void keyring_import(struct keyring *keyring, struct json_object *exported)
{
    if (!exported)
        return;
    struct json_object_iter pair;
    json_object_object_foreachC (exported, pair) {
        struct identity *identity = keyring_identity(keyring, pair.key);
        struct credentials credentials = {0};
        credentials_from_json(pair.val, &credentials);
        pthread_mutex_lock(&keyring->lock);
        adopt(identity, &credentials);
        pthread_cond_broadcast(&keyring->change);
        pthread_mutex_unlock(&keyring->lock);
    }
}

void keyring_free(struct keyring *keyring)
{
    if (!keyring)
        return;
    keyring_stop_refreshing(keyring);
    for (size_t i = 0; i < keyring->count; i++) {
        struct identity *identity = keyring->identities[i];
        while (identity->count > 0) {
            credentials_clear(identity->history[--identity->count]);
            free(identity->history[identity->count]);
        }
        free(identity->history);
        free(identity->name);
        free(identity);
    }
    free(keyring->identities);
    pthread_mutex_destroy(&keyring->lock);
    pthread_cond_destroy(&keyring->change);
    free(keyring);
}
