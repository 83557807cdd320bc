/* The user's terminal, while a command in the guest has the use of it. */
#pragma once

#include <sys/ioctl.h>

#include "base/error.h"
#include "base/pool.h"

/* That of the first standard stream that is a terminal, or else 24 by 80. */
struct winsize terminal_size(void);

/* The TERM and COLORTERM that describe it to a guest, as NAME=VALUE. */
struct texts terminal_variables(struct pool *pool);

/* False for a job in the background, which is stopped if it reads the terminal or sets its modes.
 */
bool terminal_is_ours(void);

/* Makes standard input raw, or raw again. It is restored however this process ends, even by
 * SIGKILL. */
int terminal_take(struct error *err);
void terminal_restore(void);

/* Whether standard input and output are both a terminal, and it is ours. */
bool terminal_is_used(void);
bool terminal_can_ask(void);
