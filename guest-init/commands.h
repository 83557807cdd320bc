/* The commands that run in the guest, and their streams on the link. */
#pragma once

#include <sys/types.h>

#include "proto/link.h"

/* Any frame that is about a handle. */
void commands_receive(struct link *link, const struct link_frame *frame);
/* `pid` has ended, with that status of wait's. It need not be a command's. */
void commands_reaped(pid_t pid, int wait_status);
/* A signal has stopped `pid`. */
void commands_stopped(pid_t pid);
/* For a link that is new. */
void commands_tell_endings(struct link *link);
/* The link is lost: every command goes on without its handle. */
void commands_detach_all(void);
/* Sends SIGHUP to each command that has a terminal. */
void commands_hang_up(void);
/* Whether the --timeout of any is still to come. */
bool commands_have_timeout(void);
