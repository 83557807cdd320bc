/* What the network and vsock add to a device process: relaying on the sockets that it is handed. */
#include "seccomp/policy.h"

static const struct policy_rule rules[] = {
    ALLOW(readv),
    ALLOW(writev),
    ALLOW(shutdown),

    /* With many threads, malloc looks in /sys and /proc, and does without. */
    REFUSE(openat, EACCES),
    REFUSE(newfstatat, EACCES),
};

const struct policy policy_net = POLICY(rules);
