/* agentvm-devices, the file server aside: it can use the descriptors that it is handed. */
#include <fcntl.h>
#include <linux/io_uring.h>

#include "seccomp/policy.h"

static const struct policy_rule rules[] = {
    ALLOW(io_uring_enter),
    /* Each thread enables its own ring, which is restricted by then. */
    ALLOW_IF(io_uring_register, ARG_IS(1, IORING_REGISTER_ENABLE_RINGS)),

    ALLOW(recvmsg),                 /* vhost-user and the channels, which carry descriptors */
    ALLOW_IF(sendto, ARG_IS(4, 0)), /* with an address, it would re-aim a UDP socket */
    ALLOW(fstat),                   /* the size of a memory region's file */
    ALLOW_IF(newfstatat, ARG_BITS(3, AT_EMPTY_PATH, AT_EMPTY_PATH)),

    ALLOW(readv), /* relayed sockets */
    ALLOW(writev),
    ALLOW(shutdown),
};

const struct policy policy_devices = POLICY(rules);
