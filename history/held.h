/*
 * A store of changes that are held back: the guest sees them, and the share does not have them. In
 * review mode that is all of its changes. The file server writes it, and `apply` empties it.
 *
 *     new/PATH     the guest's own version, whatever the share has there
 *     base/HASH    what the share had at a path when the guest first changed it. With nothing in
 *                  new/, the guest has removed it
 *     read         which version of the share's files the guest has read last
 *     owners       those that only the guest sees: see devices/fs/chown.c
 *     drafts/      files on their way into the first two, and news of a change
 *
 * A directory in new/ covers nothing by itself: the guest sees the entries of both. The file server
 * may have fallen to the guest, so a reader follows no link. Results are negative errnos.
 */
#pragma once

#include <limits.h>
#include <sys/stat.h>

#include "history/format.h"

#define HELD_DIRECTORY "held"
#define HELD_OWNERS "owners"
#define HELD_MAGIC "avmheld1"
#define HELD_WHOLE "whole" /* in review mode: no change is left on the sandbox's disk */
/* The mode of a directory in new/ that is there only for what is in it. */
#define HELD_SCAFFOLD (S_IFDIR | S_ISVTX | S_IRWXU)

struct held {
    int top, new, bases;
};
#define HELD_NONE                                                                                  \
    {                                                                                              \
        -1, -1, -1                                                                                 \
    }

enum held_flag {
    HELD_HAS_CONTENT = 1 << 0,
    HELD_UNREAD = 1 << 1,  /* the guest has worked from an older version, which is lost */
    HELD_SETTLED = 1 << 2, /* it is the guest's own version, which `apply` has dealt with */
};

/* Ends a file in base/, after the content, which is a link's target too, and the path. */
struct held_base {
    struct stamp stamp;  /* its mode is 0 if there was nothing */
    uint64_t changed_ns; /* its ctime */
    uint32_t flags, path_length;
    char magic[8];
};

struct held_name {
    char text[32];
};

/* Takes over `top`, and makes what is missing in it. */
int held_open(struct held *store, int top);
void held_close(struct held *store);
bool held_has_entries(int directory);

/* The mode that the store gives a file: its owner can always read it. */
mode_t held_mode(mode_t mode);
/* A new one each time, relative to `top`. */
struct held_name held_draft_name(void);
/*
 * Tells those who watch drafts/ of a change in the directory with that inode number, or with
 * HELD_ANYWHERE in any. It makes and removes a file there, whose name says who did, and where.
 */
void held_announce(const struct held *store, uint64_t directory);
#define HELD_ANYWHERE 0
int held_watch_news(const struct held *store, int inotify);
/* Whether `name` is news from another process. */
bool held_read_news(const char *name, uint64_t *directory);

/* Copies a file, a link, a FIFO or a socket to a name that is free, with its mode and time. */
int held_copy(int from, const char *from_name, int to, const char *to_name, bool with_content);

/* `path` is relative to the share. */
uint64_t held_hash_of(const char *path);
struct held_name held_base_name(const char *path);
bool held_has_base(const struct held *store, const char *path);
/* Returns the open file. `path` may be NULL. */
int held_read_base(const struct held *store, const char *name, struct held_base *base,
                   char path[PATH_MAX]);
/* The content is that of `name` in `directory`, if it is worth keeping. */
int held_write_base(const struct held *store, const char *path, struct held_base base,
                    int directory, const char *name);
/* In a live share: whether the guest's removal still hides what the host has there now. */
bool held_base_stands(const struct held_base *base, mode_t host_mode, uint64_t host_changed_ns);
/* For all that are below a directory which has been renamed. */
void held_move_bases(const struct held *store, const char *from, const char *to);
int held_remove_base(const struct held *store, const char *path);
