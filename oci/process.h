/* From the specification's process to a command for the sandbox. */
#pragma once

#include "oci/bundle.h"
#include "spec/spec.h"

/* The variables named in `secrets` are left out: the supervisor gives them placeholders. */
struct command *process_plan(struct pool *pool, const struct oci_process *process,
                             struct texts secrets, struct error *err);
