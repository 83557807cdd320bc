/* The "events" request: clients that want to hear of changes in the sandbox. */
#pragma once

#include "sandbox/control.h"

request_handler announce_subscribe;

/* Tells the subscribers what is new to them. The loop calls it after every turn. */
void announce_changes(const struct sandbox *sandbox);
