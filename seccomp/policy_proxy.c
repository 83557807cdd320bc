/* agentvm-proxy: it can use the sockets that it is handed. */
#include "seccomp/policy.h"

static const struct policy_rule rules[] = {
    ALLOW(recvmsg),                   /* the supervisor's channel */
    ALLOW_IF(recvfrom, ARG_IS(4, 0)), /* a look at a connection's first byte */
    ALLOW(shutdown),

    REFUSE(openat, EACCES), /* libc tries a few files of settings, and does without */
    REFUSE(sysinfo, EPERM), /* qsort asks how much memory there is */
};

const struct policy policy_proxy = POLICY(rules);
