/*
 * The channel between the file server and the supervisor. A packet is one fs_message, cut off
 * after the NUL of its text.
 *
 * Before it is confined the server receives the setup: shares, rules, shadows, histories and
 * stores, then FS_SERVE. From then on it only asks, one thing at a time, for what its confinement
 * keeps it from doing, and waits for an FS_ANSWER. The supervisor checks each question as it would
 * the guest's own.
 */
#pragma once

#include <limits.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define FS_TAG "agentvm"
#define FS_SHARES_MAX 128 /* each costs two processes a descriptor, out of perhaps 1,024 */
#define FS_SHADOWS_MAX 64 /* every name that the guest looks up is compared with each */
#define FS_ANY_DEPTH "**/"
#define FS_OVERFLOW_ID 65534 /* how an id shows that a user namespace does not map */

enum fs_message_kind {
    /*
     * The next share, or an earlier one's new directory. The text is its path on the host. It comes
     * with a descriptor, unless it is a single file.
     */
    FS_SHARE,
    FS_UNSHARE,
    FS_DEPUTY,      /* comes with the socket of devices/fs/deputy.h, if there is one */
    FS_WATCHER,     /* comes with an inotify instance */
    FS_GUEST_PATH,  /* where the guest mounts `share` */
    FS_OUTER,       /* the host's path of the repository of `share`, which is another share */
    FS_RULE,        /* `value` is a guard_effect, and the text is its pattern */
    FS_MOUNT_POINT, /* the text, a path in `share`, shows as an empty directory to mount on */
    FS_SHADOW,      /* the text is a path in the workspace, or FS_ANY_DEPTH and a name */
    FS_HISTORY,     /* comes with the directory for the journals of `share` */
    FS_STORE,       /* comes with the store for the changes to `share` that are held back */
    FS_SERVE,       /* comes with the file of a journal_cue, if any share has a history */

    /* From the supervisor: ask for it. From the server: send what has changed, as a setup. */
    FS_NEWS,
    FS_RENEW, /* the same question, after another directory has taken the path of `share` */
    FS_LEND,  /* pass the descriptors `lent` to the deputy. It gets no answer */

    /* Opens a single-file share anew. `value` is O_RDONLY, O_WRONLY, O_RDWR or O_PATH. */
    FS_REOPEN,
    /* For the text, a path in `share` that cannot be opened: a link, a socket, a mode of 0. */
    FS_SET_MODE,
    FS_SET_TIMES,
    FS_SET_OWNER, /* to `value` and `group`, either of which may be -1. Only under FS_EXACT */
    FS_ANSWER,    /* `value` is an errno, or 0. That to FS_REOPEN comes with a descriptor */

    /* The text is the host's path of a file on which the guest holds a lock, or "" for none. */
    FS_LOCKED,
    FS_REFUSED, /* the text says what the git guard has refused, and why. It gets no answer */
    FS_UNKEPT,  /* the same for a change whose old content could not be kept */
    FS_HELD, /* the text is the host's path of a file in a live share whose change is held back */
};

enum fs_flag {
    FS_READ_ONLY = 1 << 0, /* on FS_SHARE */
    FS_GIT_GUARD = 1 << 1, /* on FS_SERVE */
    FS_NO_ANSWER = 1 << 2, /* on FS_LOCKED: the server does not wait */
    FS_HOLDS_ALL = 1 << 3, /* on FS_SHARE: review mode */
    FS_AUTORUN = 1 << 4,   /* on FS_SERVE: what the host runs by itself is held back */
    FS_EXACT =
        1 << 5, /* on FS_SERVE: owners, set-id bits and capabilities cross, for a container */
    FS_FOR_FILE = 1 << 6,     /* on FS_MOUNT_POINT: it is an empty file instead */
    FS_FOLLOWS_PATH = 1 << 7, /* on FS_SHARE: it may be renewed */
};

struct fs_message {
    uint32_t kind;
    uint32_t share;
    uint32_t value;
    uint32_t group;
    uint32_t is_held; /* the text is a path in the store of `share` */
    union {
        struct timespec times[2];
        uint64_t label; /* of FS_SHARE: its name in the root */
        int32_t lent[2];
    };
    char text[PATH_MAX];
};

static inline size_t fs_message_size(const struct fs_message *message)
{
    return offsetof(struct fs_message, text) + strlen(message->text) + 1;
}

static inline int fs_message_is_whole(const struct fs_message *message, ptrdiff_t size)
{
    return size > (ptrdiff_t)offsetof(struct fs_message, text) &&
           ((const char *)message)[size - 1] == '\0';
}
