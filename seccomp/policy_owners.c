/* What a container's file server adds: owners and set-id bits, still only of files that it opens.
 */
#include <fcntl.h>

#include "seccomp/policy.h"

static const struct policy_rule rules[] = {
    ALLOW_IF(openat, ARG_BITS(2, O_TRUNC | O_WRONLY, 0)),
    ALLOW(mknodat),
    ALLOW(fchmod),
    ALLOW(fchown),
    ALLOW(setfsuid),
    ALLOW(setfsgid),
};

const struct policy policy_owners = POLICY(rules);
