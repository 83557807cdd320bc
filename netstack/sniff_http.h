/* The host of each request on an HTTP/1 connection. */
#pragma once

#include "netstack/sniff.h"

struct sniff_http;

/* For the caller to free. */
struct sniff_http *sniff_http_create(void);
/* As sniffer_read. */
struct sniff_result sniff_http_read(struct sniff_http *http, const uint8_t *bytes, size_t size,
                                    char name[NET_NAME_SIZE]);
/* Whether the last request asked for another protocol, and is over. */
bool sniff_http_may_switch(const struct sniff_http *http);
