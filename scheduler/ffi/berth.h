/* Berth's runtime for the Go scheduler. It is private: both sides are always built together.
 *
 * Any thread may call any function, also on the same handle, until that handle is freed.
 * A "list" is a run of items, each a little-endian uint32 length and that many bytes. The length
 * UINT32_MAX, with no bytes, is an absent item. An "action" is its name in the WIT.
 * A "node" is a list: the name, then the value of each label and each annotation that the plan reads.
 * "nodes" are at most 255 of those, joined into one list.
 */
#ifndef BERTH_H
#define BERTH_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Borrowed for one call. `data` may be null if `len` is 0. */
typedef struct { const uint8_t *data; size_t len; } berth_bytes;

/* Owned by whoever receives it. An empty one need not be freed. */
typedef struct { uint8_t *data; size_t len; } berth_buffer;

enum {
    BERTH_OK,
    BERTH_REFUSED,  /* bad input, or a look-up with no answer */
    BERTH_PANIC,    /* a bug in the runtime */
    BERTH_REPORTED, /* this and the rest are faults of the guest */
    BERTH_TRAP,
    BERTH_DEADLINE,
    BERTH_MEMORY,
    BERTH_NONSENSE,
};

/* Unless `status` is BERTH_OK, `data` is the message and nothing else is set. */
typedef struct {
    uint32_t status;
    uint32_t value;
    void *handle;
    berth_buffer data;
} berth_result;

/* Answers one of these lists with a list made by berth_buffer_copy:
 *   "get", resource, namespace, name        no object or one
 *   "find", resource, index, key parts...   the objects
 *   "served", resource                      nothing, or one absent item if the cluster does not serve it
 *   "users", namespace, claim               for each pod, its name and its node
 *   "nodes", key, value, limit in decimal   the names, or one absent item if there are too many
 */
typedef berth_result (*berth_lookup)(uintptr_t context, berth_bytes query);
typedef struct { berth_lookup lookup; uintptr_t context; } berth_cluster;

enum { BERTH_LOG_WARNING, BERTH_LOG_INFO, BERTH_LOG_DEBUG };
typedef void (*berth_log)(uint32_t level, berth_bytes message);

/* Only the first call has an effect. */
void berth_set_log(berth_log log);

berth_buffer berth_buffer_copy(berth_bytes bytes);
void berth_buffer_free(berth_buffer buffer);

/* data: the component. `source` is JSON; see guest.rs. */
berth_result berth_fetch(berth_bytes source);
/* data: the URL without its secrets. */
berth_result berth_redact(berth_bytes url);
/* handle: a guest. data: its declarations as JSON. An empty `cache_dir` means the default one. */
berth_result berth_load(berth_bytes component, berth_bytes config, berth_bytes cache_dir);
void berth_guest_free(void *guest);

/* handle: an attempt, which keeps its guest alive, or null if the guest skips the pod.
 * data: the decision as JSON, or empty for a skip with no warnings and no copies. */
berth_result berth_pre_filter(const void *guest, berth_bytes pod, berth_cluster cluster);
void berth_attempt_free(void *attempt);

/* data: a byte for each node, and then a list of reasons. The byte is 0 if the node will do, or counts to its reason. */
berth_result berth_filter(const void *attempt, berth_bytes nodes);
/* data: a byte for each node, which is its score. */
berth_result berth_score(const void *attempt, berth_bytes nodes);
/* value: 1 to queue the pod. An empty node stands for none. */
berth_result berth_node_hint(const void *attempt, berth_bytes action, berth_bytes before, berth_bytes after);

/* data: the look-ups so far, each hashed to a little-endian uint64. */
berth_result berth_look_ups(const void *attempt);
/* handle: a change. data: the look-ups that it may alter, in that form. `change` is JSON; see hooks.rs. */
berth_result berth_change_new(berth_bytes change);
void berth_change_free(void *change);
/* Whether berth_object_hint could say anything but skip. */
bool berth_depends_on(const void *attempt, const void *change);
/* value: 1 to queue the pod. */
berth_result berth_object_hint(const void *attempt, berth_bytes pod, const void *change, berth_cluster cluster);

#endif
