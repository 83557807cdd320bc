/*
 * One firewall rule, and its text: [in:]TARGET[:PORT[-PORT]][/tcp|/udp]. Addresses and ports are in
 * host byte order.
 */
#pragma once

#include "base/error.h"

#define HOSTNAME_SIZE 254 /* RFC 1035, 2.3.4, without the final dot and with a NUL */
#define ADDRESS_TEXT_SIZE sizeof("255.255.255.255")
#define RULE_TEXT_SIZE (HOSTNAME_SIZE + sizeof("in:*.:65535-65535/tcp"))
/* A range wider than a /8 means "anywhere" to its author, and so does not name a private one. */
#define RULE_SPECIFIC_PREFIX 8

enum rule_protocol {
    RULE_TCP = 1 << 0,
    RULE_UDP = 1 << 1,
    RULE_PING = 1 << 2,
    RULE_ANY_PROTOCOL = RULE_TCP | RULE_UDP | RULE_PING,
};

enum rule_target {
    RULE_RANGE, /* an address is a /32, and `*` is a /0 */
    RULE_NAME,
    RULE_WILDCARD, /* the names below `name`, at any depth, but not `name` itself */
};

struct rule {
    bool allow;
    bool inbound;
    bool specific; /* it names its addresses well enough to decide for private ones */
    uint8_t target, protocols, prefix;
    uint16_t first_port, last_port; /* a ping has port 0, which only "all ports" covers */
    uint32_t address;
    const char *origin; /* for the table's owner */
    char name[HOSTNAME_SIZE];
};

/* Takes what people paste: any case, a final dot, a URL, spaces around the parts. */
int rule_parse(struct rule *rule, bool allow, const char *text, struct error *err);
/* The one spelling of the rule, without its action. Returns `text`. */
char *rule_format(const struct rule *rule, char text[RULE_TEXT_SIZE]);
const char *rule_protocol_name(enum rule_protocol protocol);

/* Whether these are labels of [a-z0-9_-] that no resolver would read as an address. */
bool hostname_is_valid(const char *name);

/* Dotted decimal only: 010.1.1.1 and 127.1 mean different things to different programs. */
bool address_parse(const char *text, uint32_t *address);
char *address_format(uint32_t address, char text[ADDRESS_TEXT_SIZE]);

static inline uint32_t address_prefix(uint32_t address, unsigned prefix)
{
    return address & ~(uint32_t)(UINT64_C(0xffffffff) >> prefix);
}
