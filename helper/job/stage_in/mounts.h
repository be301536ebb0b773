/* The rules with `mount`, from before stage-in until the script has ended. */
#pragma once

#include "job/stage_in/mount_daemon.h"
#include "rpc/control_socket.h"

struct mounts {
    struct job *job;
    struct control *control; /* over which the daemon asks for credentials and space */
    struct mount_daemon daemon;
};

/* Has the daemon find the sources while the other inputs are copied. */
int mounts_begin(struct mounts *mounts, struct error *error);
/* Mounts them. Each rule's transfer learns how that went, and `points` where it is. */
int mounts_attach(struct mounts *mounts, struct transfer *transfers, char **points,
                  struct error *error);
/* Unmounts, on this node. Harmless if nothing is mounted. */
void mounts_detach(struct mounts *mounts);
/* Once they are detached: how each rule's mount went here, as leader_describe_transfer() says it.
 */
struct json_object *mounts_describe(const struct mounts *mounts);
/* On the leader: unmounts on all nodes, and reports. Fails if any read did, or may have. */
int mounts_end(struct mounts *mounts);
