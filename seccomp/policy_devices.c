/* What both device processes need: their rings, vhost-user, and the supervisor's channels. */
#include <linux/io_uring.h>

#include "seccomp/policy.h"

static const struct policy_rule rules[] = {
    ALLOW(io_uring_enter),
    /* Each thread enables its own ring, which is restricted by then. */
    ALLOW_IF(io_uring_register, ARG_IS(1, IORING_REGISTER_ENABLE_RINGS)),

    ALLOW(recvmsg),                 /* vhost-user and the channels, which carry descriptors */
    ALLOW_IF(sendto, ARG_IS(4, 0)), /* with an address, it would re-aim a UDP socket */
    ALLOW(fstat),                   /* the size of a memory region's file */
};

const struct policy policy_devices = POLICY(rules);
