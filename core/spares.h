/*
 * Spares: throwaways that are started before they are wanted. Each serves one run, or ends by
 * itself after `time` milliseconds. All of these take the launch of a throwaway.
 */
#pragma once

#include "core/launch.h"

#define SPARES_MAX 1000 /* with one set of options: against a count that is a slip */

/* As launch_sandbox, but it claims a spare if one will do. */
int spares_launch(struct caller *caller, const struct launch *launch, struct lease *lease,
                  struct error *err);
/* Starts one, and waits for nothing. If that fails, the next run only starts more slowly. */
void spares_leave(struct caller *caller, const struct launch *launch, uint64_t time,
                  enum launch_wait waits_for);
/* Starts or ends some, and returns when `count` of them wait. */
int spares_resize(struct caller *caller, const struct launch *launch, uint64_t time, size_t count,
                  struct error *err);
