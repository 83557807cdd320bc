/* Follows HTTP/2 without TLS, which is how plain gRPC travels, from one header block to the next.
 */
#pragma once

#include "netstack/sniff.h"

#define HTTP2_PREFACE "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"

struct sniff_http2;

/* For the caller to free. */
struct sniff_http2 *sniff_http2_create(void);
/* As sniffer_read, for what follows the preface. */
struct sniff_result sniff_http2_read(struct sniff_http2 *http2, const uint8_t *bytes, size_t size,
                                     char name[NET_NAME_SIZE]);
