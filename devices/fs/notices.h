/*
 * Our addition to FUSE: notices of changes on the host. The guest's half, with its own copy of
 * these definitions, is boot/kernel/patches/0100-fuse-host-notices.patch.
 *
 * A guest that offers the flag keeps one FUSE_AWAIT_NOTICES in flight. The server answers it when
 * it has notices, or with none when the queue stops, or with ENODEV after FUSE_END_NOTICES. The
 * answer to FUSE_FLUSH_NOTICES comes once the guest has taken in all that there were, and has asked
 * for more.
 */
#pragma once

#include <errno.h>
#include <stdint.h>

#define FUSE_HOST_NOTICES (UINT64_C(1) << 62) /* among FUSE_INIT's flags */
#define FUSE_EXACT (UINT64_C(1) << 61) /* in its answer: owners and security.capability cross */
#define FUSE_FLUSH_NOTICES 61          /* three opcodes */
#define FUSE_END_NOTICES 62
#define FUSE_AWAIT_NOTICES 63

/* Those of 0104-fuse-shadows.patch. */
#define FUSE_ATTR_SHADOW                                                                           \
    (1U << 31)                   /* in a lookup that finds nothing: the guest's disk may have it */
#define FUSE_MAKE_SHADOW EREMOTE /* the answer to a mkdir there */

/* The name follows, with a NUL, padded to a multiple of 8 bytes. */
struct fuse_notice {
    uint64_t directory;
    uint64_t child; /* the node that has the name now, if the guest knows it */
    uint32_t mask;  /* inotify's. IN_Q_OVERFLOW: anything in the directory may have changed */
    uint32_t cookie;
    uint32_t name_length; /* 0 for the directory itself */
    uint32_t size;        /* of the whole record */
};
