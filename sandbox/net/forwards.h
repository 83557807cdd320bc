/* The host's ports that lead into the guest. */
#pragma once

#include <jansson.h>

#include "proto/forward.h"

#define FORWARDS_MAX 256
#define FORWARD_IDLE_MS 60000 /* after which a UDP client is forgotten */

/* Binds the port, and returns the forward as forwards_describe would. */
json_t *forwards_add(const char *text, struct error *err);
/* Of an array of texts. After a failure, the earlier ones stay. */
int forwards_add_all(const json_t *texts, struct error *err);
/* Until this is called, connections wait in the backlog. */
void forwards_begin(void);
/* They wait there again. `wanted`, unless it is NULL, hears of that, and must hold them anew. */
void forwards_hold(void (*wanted)(void));
/* `text` is a host port, with /tcp or /udp if it matters, or a whole forward. Ends its clients. */
int forwards_remove(const char *text, struct error *err);
/* Removes the latest, until there are no more than `wanted`. */
void forwards_keep_first(unsigned wanted);
unsigned forwards_count(void);

/* New arrays: of objects, and of the forwards as they were asked for. */
json_t *forwards_describe(void);
json_t *forwards_as_options(void);
