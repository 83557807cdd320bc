/* What was denied, how often and why, and the rule that would let it through. */
#pragma once

#include <jansson.h>

#include "sandbox/net/judge.h"

#define DENIALS_MAX 512 /* different ones; the one not seen for longest makes room */

/* One denial, as the control socket shows it. `detail`, if not NULL, replaces the usual words. */
json_t *denial_describe(const struct remote *remote, struct verdict verdict, const char *detail);
/* Counts it, and writes it to the audit log. */
void denials_record(const struct remote *remote, struct verdict verdict, const char *detail);

/* Adds to a failure's text the rule that the latest of `list`, from denials_list, lacked. */
void denials_suggest(const json_t *list, struct error *err);

/* How many there have been, repeats included. */
uint64_t denials_total(void);
/* A new array of those that have been seen since the total was `since`, oldest first. */
json_t *denials_list(uint64_t since);
