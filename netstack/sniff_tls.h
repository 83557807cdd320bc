/* The server name in a TLS ClientHello (RFC 8446, 4.1.2, and RFC 6066, 3). */
#pragma once

#include "netstack/sniff.h"

#define TLS_HANDSHAKE 22 /* the type of record that a connection starts with */

/* False if more bytes are needed. The claim is NET_CLAIM_TLS or NET_CLAIM_INVALID. */
bool sniff_tls(const uint8_t *bytes, size_t size, enum net_claim *claim, char name[NET_NAME_SIZE]);
