/* The process that stays when `create` or `exec --detach` has returned, and its terminal. */
#pragma once

#include <sys/types.h>

#include "oci/oci.h"
#include "spec/spec.h"

struct detachment {
    const struct terminal *terminal; /* or NULL. Its master goes to --console-socket */
    int cgroup;                      /* in which it is born, or -1 */
    /* In that process. Its parent returns once this has, with the same result. */
    int (*prepare)(struct detachment *detachment, struct error *err);
    /* And then this, which gives its exit status. */
    int (*serve)(struct detachment *detachment);
};

/* Returns its pid. */
pid_t detach(const struct invocation *invocation, struct detachment *detachment, struct error *err);
/* Does nothing without --pid-file. */
int detach_tell_pid(const struct invocation *invocation, pid_t pid, struct error *err);
