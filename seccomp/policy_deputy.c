/* What the file server's deputy has in place of rings: two Unix sockets, and no way to get another.
 */
#include "seccomp/policy.h"

static const struct policy_rule rules[] = {
    ALLOW(recvmsg),
    ALLOW(sendmsg), /* a file that it has opened */
    ALLOW_IF(sendto, ARG_IS(4, 0)),
};

const struct policy policy_deputy = POLICY(rules);
