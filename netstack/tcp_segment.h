/* TCP segments on the wire (RFC 9293, 3.1). There is no SACK, timestamp or urgent data. */
#pragma once

#include <netinet/tcp.h>

#include "netstack/flow.h"
#include "netstack/ip.h"

#define TCP_PAYLOAD_MAX (IP_PAYLOAD_MAX - sizeof(struct tcphdr))
#define TCP_HEADERS_SIZE (sizeof(struct iphdr) + sizeof(struct tcphdr))
#define TCP_NO_SHIFT (-1)

/* In host byte order. */
struct tcp_segment {
    struct flow_key key;
    uint32_t seq, ack;
    uint16_t window;
    uint8_t flags;
    /* Options of a SYN. A longer payload than `mss` is sent for the guest's kernel to cut up. */
    uint16_t mss;
    int shift;
    struct slice payload;
};

/* How much of the sequence space it takes. */
static inline uint32_t tcp_segment_length(const struct tcp_segment *segment)
{
    return segment->payload.size + !!(segment->flags & TH_SYN) + !!(segment->flags & TH_FIN);
}

static inline bool seq_before(uint32_t a, uint32_t b)
{
    return (int32_t)(a - b) < 0;
}

static inline uint32_t seq_max(uint32_t a, uint32_t b)
{
    return seq_before(a, b) ? b : a;
}

static inline uint32_t seq_min(uint32_t a, uint32_t b)
{
    return seq_before(a, b) ? a : b;
}

bool tcp_segment_parse(const struct ip_packet *packet, struct tcp_segment *segment);
/* As link_send. */
bool tcp_segment_send(struct netstack *stack, const struct tcp_segment *segment);
/* As link_post, for a segment with no payload. */
void tcp_segment_post(struct netstack *stack, const struct tcp_segment *segment);
