/* A forwarded port, and its text: [[BIND:]HOST:[ADDRESS:]]GUEST[/udp]. */
#pragma once

#include "netstack/rules_text.h"
#include "proto/relay.h"

struct forward_spec {
    uint32_t bind;      /* the loopback stands for both 127.0.0.1 and ::1 */
    uint16_t host_port; /* 0 picks one */
    struct relay_request guest;
};

int forward_parse(struct forward_spec *spec, const char *text, struct error *err);
/* The one spelling, for the caller to free. */
char *forward_format(const struct forward_spec *spec);
