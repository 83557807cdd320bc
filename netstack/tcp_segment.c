#include "netstack/tcp_segment.h"

#include <arpa/inet.h>

#include "netstack/checksum.h"
#include "netstack/stack.h"
#include "netstack/wire.h"

#define OPTIONS_MAX 40
#define MSS_MIN 88 /* a smaller one would only make the guest a flood of headers */

static bool parse_options(struct reader options, struct tcp_segment *segment)
{
    for (uint32_t kind; options.left && (kind = read_number(&options, 1)) != TCPOPT_EOL;) {
        if (kind == TCPOPT_NOP)
            continue;

        uint32_t length = read_number(&options, 1);

        if (length < 2 || length - 2 > options.left)
            return false;

        struct reader value = read_bytes(&options, length - 2);
        uint32_t number = read_number(&value, MIN(value.left, sizeof(number)));

        if (kind == TCPOPT_MAXSEG && length == TCPOLEN_MAXSEG)
            segment->mss = MAX(number, MSS_MIN);
        else if (kind == TCPOPT_WINDOW && length == TCPOLEN_WINDOW)
            segment->shift = MIN((int)number, TCP_MAX_WINSHIFT); /* RFC 7323, 2.3 */
    }
    return true;
}

bool tcp_segment_parse(const struct ip_packet *packet, struct tcp_segment *segment)
{
    struct slice rest = packet->payload;
    struct tcphdr header;
    uint8_t options[OPTIONS_MAX];

    if (!slice_take(&rest, &header, sizeof(header)) || header.th_off < sizeof(header) / 4)
        return false;

    size_t options_size = (size_t)header.th_off * 4 - sizeof(header);

    if (!slice_take(&rest, options, options_size) || !header.th_sport || !header.th_dport ||
        !ip_payload_is_intact(packet))
        return false;
    *segment = (struct tcp_segment){
        .key = {packet->destination, ntohs(header.th_dport), ntohs(header.th_sport), IPPROTO_TCP},
        .seq = ntohl(header.th_seq),
        .ack = ntohl(header.th_ack),
        .window = ntohs(header.th_win),
        .flags = header.th_flags,
        .mss = TCP_MSS_DEFAULT,
        .shift = TCP_NO_SHIFT,
        .payload = rest,
    };
    if (segment->flags & TH_SYN && segment->flags & (TH_FIN | TH_RST))
        return false;
    return parse_options((struct reader){.at = options, .left = options_size}, segment);
}

struct outgoing {
    struct tcphdr header;
    uint8_t options[TCPOLEN_MAXSEG + 1 + TCPOLEN_WINDOW];
    struct iovec pieces[1 + CHAIN_PIECES(TCP_PAYLOAD_MAX)];
    struct ip_packet packet;
};

static void write_syn_options(struct writer *options, const struct tcp_segment *segment)
{
    write_number(options, 1, TCPOPT_MAXSEG);
    write_number(options, 1, TCPOLEN_MAXSEG);
    write_number(options, 2, segment->mss);
    if (segment->shift == TCP_NO_SHIFT)
        return;
    write_number(options, 1, TCPOPT_NOP);
    write_number(options, 1, TCPOPT_WINDOW);
    write_number(options, 1, TCPOLEN_WINDOW);
    write_number(options, 1, segment->shift);
}

/* With `partial`, the checksum is left for the guest to finish, which it never needs to do. */
static void build(struct outgoing *out, const struct tcp_segment *segment, bool partial)
{
    struct writer options = {out->options, 0, sizeof(out->options)};

    if (segment->flags & TH_SYN)
        write_syn_options(&options, segment);

    size_t header_size = sizeof(out->header) + options.size;

    out->header = (struct tcphdr){
        .th_sport = htons(segment->key.port),
        .th_dport = htons(segment->key.guest_port),
        .th_seq = htonl(segment->seq),
        .th_ack = htonl(segment->ack),
        .th_off = header_size / 4,
        .th_flags = segment->flags,
        .th_win = htons(segment->window),
    };
    out->pieces[0] = (struct iovec){out, header_size};
    slice_to_iov(segment->payload, out->pieces + 1, ARRAY_SIZE(out->pieces) - 1);
    out->packet = (struct ip_packet){
        .source = segment->key.address,
        .destination = NET_GUEST_ADDRESS,
        .protocol = IPPROTO_TCP,
        .payload = {out->pieces, 0, header_size + segment->payload.size},
    };

    uint16_t sum = checksum_pseudo(out->packet.source, out->packet.destination, IPPROTO_TCP,
                                   out->packet.payload.size);

    out->header.th_sum = partial ? sum : ~checksum_add(sum, out->packet.payload);
}

bool tcp_segment_send(struct netstack *stack, const struct tcp_segment *segment)
{
    struct netstack_offload offload = {0};
    struct outgoing out;

    build(&out, segment, stack->link.guest.partial_checksums);
    if (stack->link.guest.partial_checksums) {
        offload.checksum_start = ETH_HLEN + sizeof(struct iphdr);
        offload.checksum_offset = offsetof(struct tcphdr, th_sum);
    }
    if (segment->payload.size > segment->mss) {
        offload.segment_size = segment->mss;
        offload.header_size = ETH_HLEN + TCP_HEADERS_SIZE;
    }
    return ip_send(stack, &out.packet, &offload);
}

void tcp_segment_post(struct netstack *stack, const struct tcp_segment *segment)
{
    struct outgoing out;

    build(&out, segment, false);
    ip_post(stack, &out.packet);
}
