/* One call of an MCP tool. A model chooses its arguments, so none can change the policy. */
#pragma once

#include <stdio.h>

#include "core/execution.h"

/* What the person who started the server has chosen. */
struct mcp_policy {
    const char *sandbox;
    uint64_t timeout_ms;
    size_t output_max;
    /* After so long a call answers that its command still runs. 0 for never. */
    uint64_t wait_ms, wait_with_progress_ms;
};

/* Another thread may cancel it. */
struct mcp_job {
    const struct mcp_policy *policy;
    /* NULL unless the client has asked for progress. `line` is UTF-8. */
    void (*tell_progress)(struct mcp_job *job, const char *line);
    pthread_mutex_t lock; /* of the rest */
    struct execution *execution;
    _Atomic bool is_cancelled;
};
