/* The supervisor's end of the link to init, which it does not trust. */
#pragma once

#include "proto/link.h"

struct sandbox;

/* Waits for init to connect, and configures it then. */
void guest_expect(struct sandbox *sandbox);
struct link *guest_link(void);
void guest_set_clock(void);
