/* A forwarded port, and its text: [[BIND:]HOST:[ADDRESS:]]GUEST[/udp]. */
#pragma once

#include "proto/relay.h"
#include "proto/shape.h"

#define FORWARDS_MAX 256 /* of one sandbox: each takes descriptors of its supervisor's */

struct forward {
    uint32_t bind;      /* the loopback stands for both 127.0.0.1 and ::1 */
    uint16_t host_port; /* 0 picks one */
    struct relay_request guest;
};
struct forwards LIST_OF(const struct forward);

extern const struct shape forward_shape;

const struct forward *forward_parse(struct pool *pool, const char *text, struct error *err);
/* Appends the text of one forward for each port of a range, as in 8000-8009:80-89, or else `text`.
 */
int forward_expand(struct pool *pool, const char *text, struct texts *singles, struct error *err);
/* The one spelling. */
const char *forward_format(struct pool *pool, const struct forward *forward);
bool forward_equals(const struct forward *one, const struct forward *other);
/*
 * Whether `text` means this one: a host port, with /tcp or /udp if that matters, or a whole
 * forward. `picked` is the port that it listens on, or 0.
 */
bool forward_is_meant(const struct forward *forward, uint16_t picked, const char *text);
