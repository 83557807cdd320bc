/*
 * What the user has said about the network, and the one rule table that follows from it: live
 * rules, newest first; the options' rules; the secrets' hosts; the host ports; the presets.
 *
 * A "line" is a rule with its action: "allow example.com:443".
 */
#pragma once

#include <jansson.h>

#include "netstack/rules.h"

/* Leaves room in the table for the presets and the mirrors. */
#define POLICY_RULES_MAX 60000

enum policy_mode {
    POLICY_ALLOWLIST,
    POLICY_OPEN,
    POLICY_NONE,
};

/* The changes below edit `spec` and `live` in place, for their owner to store. */
struct policy_sources {
    json_t *spec;                   /* "net", "rules", "host-port", "drop-preset" */
    json_t *live;                   /* "rules", "off" */
    json_t *(*image_sources)(void); /* optional: a new array of the image's package URLs */
};

/* Checks every setting. Reads no file: the table is made when it is first needed. */
int policy_open(const struct policy_sources *given, struct error *err);

enum policy_mode policy_mode(void);
bool policy_is_off(void);
/* Valid until the next change. */
const struct rules *policy_rules(void);
/* The ports of --host-port, as a new array of numbers. */
json_t *policy_host_ports(void);
/* The mode, the switch and the table, as `net list` shows them. */
json_t *policy_describe(void);

/* Puts an array of lines before all other rules, or in place of the live ones. All or none. */
int policy_add(const json_t *lines, bool replace, struct error *err);
/* Replaces the lines of the options. */
int policy_set_options(json_t *lines, struct error *err);
/* Removes a rule, whatever its action, or drops a preset. */
int policy_remove(const char *text, struct error *err);
void policy_set_off(bool off);
