#include "netstack/icmp.h"

#include <arpa/inet.h>
#include <string.h>

#include "netstack/checksum.h"
#include "netstack/datagram.h"
#include "netstack/stack.h"

static void post(struct netstack *stack, uint32_t source, uint8_t *message, size_t size)
{
    uint16_t checksum = ~checksum_add(0, SLICE(message, size));

    memcpy(message + offsetof(struct icmphdr, checksum), &checksum, sizeof(checksum));
    ip_post(stack, &(struct ip_packet){
                       .source = source,
                       .destination = NET_GUEST_ADDRESS,
                       .protocol = IPPROTO_ICMP,
                       .payload = SLICE(message, size),
                   });
}

void icmp_post_echo_reply(struct netstack *stack, const struct flow_key *key, uint8_t *message,
                          size_t size)
{
    struct icmphdr header;

    if (size < sizeof(header))
        return;
    memcpy(&header, message, sizeof(header));
    header.type = ICMP_ECHOREPLY;
    header.checksum = 0;
    header.un.echo.id = htons(key->guest_port); /* a ping socket has put its own there */
    memcpy(message, &header, sizeof(header));
    post(stack, key->address, message, size);
}

void icmp_post_unreachable(struct netstack *stack, const struct ip_packet *cause, uint8_t code)
{
    struct {
        struct icmphdr header;
        struct iphdr quoted_header;
        uint8_t quoted[ICMP_QUOTED_SIZE];
    } message = {{.type = ICMP_DEST_UNREACH, .code = code}, ip_header(cause), {0}};
    struct slice quoted = slice_front(cause->payload, ICMP_QUOTED_SIZE);

    slice_take(&quoted, message.quoted, quoted.size);
    post(stack, NET_GATEWAY_ADDRESS, (uint8_t *)&message, sizeof(message));
}

bool icmp_input(struct netstack *stack, const struct ip_packet *packet)
{
    struct slice message = packet->payload, rest = message;
    struct icmphdr header;

    if (!slice_take(&rest, &header, sizeof(header)) || !checksum_is_right(0, message))
        return false;
    if (header.type != ICMP_ECHO)
        return true;
    if (header.code != 0)
        return false;

    struct flow_key key = {
        .address = packet->destination,
        .guest_port = ntohs(header.un.echo.id),
        .protocol = IPPROTO_ICMP,
    };

    if (key.address == NET_GATEWAY_ADDRESS) {
        slice_take(&message, stack->scratch, message.size);
        icmp_post_echo_reply(stack, &key, stack->scratch, packet->payload.size);
    } else {
        /* The guest can still change the type, but a ping socket sends nothing but an echo. */
        datagram_relay(stack, &key, &header, message);
    }
    return true;
}
