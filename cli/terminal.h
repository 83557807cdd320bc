/* The user's terminal, while a command in the guest has the use of it. */
#pragma once

#include <sys/ioctl.h>

#include "base/error.h"

/* That of the first standard stream that is a terminal, or else 24 by 80. */
struct winsize terminal_size(void);

/* Makes standard input raw. It is restored however this process ends, even by SIGKILL. */
int terminal_take(struct error *err);
void terminal_restore(void);

/* Whether standard input and output are both a terminal. */
bool terminal_is_used(void);
bool terminal_can_ask(void);
