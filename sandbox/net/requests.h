/* The control requests about the network: see docs/network.md. */
#pragma once

#include "sandbox/control.h"

request_handler net_list, net_add, net_remove, net_switch, net_limit, net_denials, net_watch;
request_handler forward_list, forward_add, forward_remove;
/* A later run brings more rules and forwards. */
request_handler net_extend;

/* After the policy has changed: applies it to open connections, and stores it. */
int net_apply_change(struct sandbox *sandbox, struct error *err);
