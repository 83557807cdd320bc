/*
 * The link: the one vsock connection between the supervisor and init, on which all commands share
 * frames. Init gets JSON; the supervisor, which does not trust it, gets only the types below.
 *
 * A command belongs to init. The supervisor holds a handle to it, which lasts until LINK_EXITED,
 * LINK_FAILED, LINK_DETACHED, LINK_RELEASE or the end of the link. So a supervisor has nothing to
 * save in a snapshot, and each side ignores frames about a handle that it no longer has.
 */
#pragma once

#include "base/buffer.h"
#include "base/events.h"

#define LINK_COMMANDS_MAX 256
#define LINK_WINDOW (512 * KIB)  /* bytes of one stream that may be unacknowledged */
#define LINK_DATA_MAX (64 * KIB) /* in one frame, and the most that init sends in any */
#define LINK_JSON_MAX (8 * MIB)  /* room for a full command line and environment */

/* After LINK_SHUTDOWN, systemd has as long to stop its services as it gives one by default. */
#define LINK_SERVICES_GRACE_MS 90000

/* Set on the kernel's command line if init may mount a throwaway disk before its ready point. */
#define LINK_NEW_DISK_VARIABLE "new_disk"

enum link_kind {
    /* To init. */
    LINK_CONFIGURE, /* JSON. The first frame of each link */
    LINK_CLOCK,     /* int64_t: nanoseconds to add. The answer, of this kind, is the wall clock */
    LINK_SHUTDOWN,
    LINK_START,   /* JSON */
    LINK_ATTACH,  /* struct winsize: make this the handle of a terminal command */
    LINK_RESIZE,  /* struct winsize */
    LINK_SIGNAL,  /* uint32_t */
    LINK_RELEASE, /* uint32_t: 1 to leave the command running, 0 to end it and its descendants */

    /* Either way, about the stream in `detail`: 0, 1 or 2. */
    LINK_DATA,
    LINK_ACK,   /* uint32_t: so many more bytes have been taken */
    LINK_EOF,   /* from the writer */
    LINK_CLOSE, /* from the reader, which has gone */

    /* From init. */
    LINK_READY,    /* the configuration is in effect */
    LINK_HALTED,   /* every process has ended, and the disk is synced */
    LINK_LOG,      /* output that has no client */
    LINK_STARTED,  /* only for a container's command, or one whose output goes to the log */
    LINK_EXITED,   /* after the last byte. `detail` is the status, or LINK_TIMED_OUT */
    LINK_FAILED,   /* the reason, and a status in `detail`. Handle 0 is the configuration */
    LINK_DETACHED, /* another handle has taken the terminal */

    /* A question to init, and its answer: `detail` is 1 if a suspension would harm one. */
    LINK_JOBS,
    /* From init, and again on each new link. uint64_t: a command's "job". `detail` as LINK_EXITED's
     */
    LINK_JOB_ENDED,
    /* To init, JSON: other shares and ports. The answer is empty, or says why it has failed. */
    LINK_REFIT,

    /* For a container: see proto/container.h. */
    LINK_BEGIN,         /* to init: a container_network. The first process goes on to its exec */
    LINK_SERVERS,       /* from init: a relay_request for each place at which a program listens */
    LINK_OUT_OF_MEMORY, /* from init, before the first process's LINK_EXITED */

    /* From init: a command with a terminal has stopped. Any LINK_SIGNAL continues it. */
    LINK_STOPPED,
};

#define LINK_TIMED_OUT 256
#define LINK_SIGNAL_ALL 256 /* added to a signal: it is for all of a container's processes */
#define LINK_SERVERS_MAX 256

struct link_header {
    uint16_t kind, detail;
    uint32_t handle;
    uint32_t length;
};

struct link_frame {
    struct link_header header;
    const char *payload; /* not aligned */
};

/* One end. Set the first three fields, in a zeroed struct. */
struct link {
    void (*received)(struct link *link, const struct link_frame *frame);
    void (*lost)(struct link *link);
    size_t frame_max;

    struct event_watch watch;
    bool is_open;
    struct buffer in, out;
};

/* Takes over the non-blocking `socket`. */
void link_open(struct link *link, int socket);
/* Does not call `lost`. May be called from `received`. */
void link_close(struct link *link);

/* Never waits, and calls nothing back. Without a link, the frame is dropped. */
void link_send(struct link *link, struct link_header header, const void *payload);
/* Sends one read of `fd` as the payload, which it returns. `header.length` is the most to read. */
ssize_t link_send_from(struct link *link, struct link_header header, int fd);

/* Copies a payload of a fixed size. False if it has another. */
bool link_payload(const struct link_frame *frame, void *value, size_t size);

/* The receiving end of a stream: writes it to a descriptor, and acknowledges what that takes. */
struct link_sink {
    struct link *link;
    uint32_t handle;
    uint16_t stream;
    /* Optional. After link_sink_end, what was held has been written. Not called from within. */
    void (*drained)(struct link_sink *sink);

    struct event_watch watch;
    bool is_open, ending;
    struct buffer held;
    uint32_t taken;
};

/* Takes over the non-blocking `fd`. */
void link_sink_open(struct link_sink *sink, int fd);
/* False if the sender has overrun its window. */
bool link_sink_write(struct link_sink *sink, const void *bytes, size_t size);
/* Closes the descriptor once all is written, which `is_open` shows. */
void link_sink_end(struct link_sink *sink);
void link_sink_close(struct link_sink *sink);
