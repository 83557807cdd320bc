/*
 * How the supervisor starts a device process. Descriptor 3 is a SOCK_SEQPACKET socket that carries
 * one devices_attach for each device, the last of them marked. Each comes with two descriptors:
 * the device's vhost-user socket, then its disk or its own SOCK_SEQPACKET channel to the
 * supervisor (proto/fs.h, proto/net.h, proto/vsock.h). The process ends when a front end or
 * descriptor 3 closes. It serves disks and shares, or else the network and vsock, never both.
 */
#pragma once

#include <stdint.h>

#define DEVICES_SETUP_FD 3
/*
 * With this argument the program is the file server's deputy. Descriptor 3 then carries a uint32_t
 * of flags with each directory that it may reach, and a last with none. After that it carries an
 * errno or 0 for each FS_LEND, with the descriptors. The server's calls come on descriptor 4.
 */
#define DEVICES_AS_DEPUTY "--deputy"
#define DEVICES_SERVER_FD 4

enum devices_kind {
    DEVICES_BLK,
    DEVICES_FS,
    DEVICES_NET,
    DEVICES_VSOCK,
    DEVICES_KINDS,
};

enum devices_flag {
    DEVICES_LAST = 1 << 0,
    DEVICES_WITHOUT_LANDLOCK = 1 << 1, /* on the last: the user accepts a host that lacks it */
    DEVICES_THROWAWAY = 1 << 2,        /* blk: the disk dies with the run, so a flush is moot */
    DEVICES_WRITABLE = 1 << 3,         /* a deputy's directory */
};

struct devices_attach {
    uint32_t kind;
    uint32_t flags;
};

/* What the process sends back on descriptor 3. */
enum devices_event {
    DEVICES_DISK_FULL, /* a write waits for room on the host. Repeated while that lasts */
};

struct devices_report {
    uint32_t event;
};
