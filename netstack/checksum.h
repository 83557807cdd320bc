/* The Internet checksum (RFC 1071). Sums and results are in network byte order. */
#pragma once

#include "netstack/slice.h"

/* The one's complement sum of `sum` and the bytes. Its complement is the checksum. */
uint16_t checksum_add(uint16_t sum, struct slice bytes);

/* The sum of the pseudo-header of TCP and UDP. The arguments are in host byte order. */
uint16_t checksum_pseudo(uint32_t source, uint32_t destination, uint8_t protocol, size_t length);

static inline bool checksum_is_right(uint16_t sum, struct slice bytes)
{
    return checksum_add(sum, bytes) == UINT16_MAX;
}
