/*
 * Under --systemd, the image's systemd is the first process of namespaces.h, and runs as it would
 * in a container. Commands run beside its services, and see it as PID 1.
 */
#pragma once

#include <sys/types.h>

#include "base/error.h"

/* The shares are mounted. */
int systemd_start(struct error *err);
/* The top of the cgroups that commands see, as init names it. It works without systemd too. */
const char *systemd_cgroup(void);
/* From its start until init has reaped it. */
bool systemd_is_running(void);
/* Calls `then` once the boot has ended or has had its time, and at once if there is no boot. */
void systemd_after_boot(void (*then)(void));
/* Asks it to stop its services, and end. */
void systemd_power_off(void);
/* Returns whether it was systemd that init has reaped. */
bool systemd_reaped(pid_t pid);
