#include "netstack/checksum.h"

#include <arpa/inet.h>
#include <byteswap.h>
#include <string.h>

static uint16_t fold(uint64_t sum)
{
    while (sum > UINT16_MAX)
        sum = (sum & UINT16_MAX) + (sum >> 16);
    return (uint16_t)sum;
}

static uint16_t sum_bytes(const uint8_t *bytes, size_t size)
{
    uint64_t sum = 0;
    uint32_t word;

    for (; size >= sizeof(word); bytes += sizeof(word), size -= sizeof(word)) {
        memcpy(&word, bytes, sizeof(word));
        sum += word;
    }
    word = 0;
    memcpy(&word, bytes, size);
    return fold(sum + word);
}

uint16_t checksum_add(uint16_t sum, struct slice bytes)
{
    uint64_t total = sum;
    bool odd = false;

    for (struct iovec piece; slice_next(&bytes, &piece); odd ^= piece.iov_len & 1) {
        uint16_t part = sum_bytes(piece.iov_base, piece.iov_len);

        total += odd ? bswap_16(part) : part;
    }
    return fold(total);
}

uint16_t checksum_pseudo(uint32_t source, uint32_t destination, uint8_t protocol, size_t length)
{
    return htons(fold((uint64_t)source + destination + protocol + length));
}
