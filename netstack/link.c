#include "netstack/link.h"

#include <arpa/inet.h>
#include <netinet/if_ether.h>
#include <string.h>

#include "netstack/ip.h"
#include "netstack/stack.h"

void link_init(struct link *link)
{
    link->guest.mtu = ETH_DATA_LEN;
    memcpy(link->guest_mac, NET_GUEST_MAC, ETH_ALEN);
}

struct ether_header link_header(const struct link *link, uint16_t type)
{
    struct ether_header header = {.ether_type = htons(type)};

    memcpy(header.ether_dhost, link->guest_mac, ETH_ALEN);
    memcpy(header.ether_shost, LINK_GATEWAY_MAC, ETH_ALEN);
    return header;
}

/* RFC 826. Only the gateway is answered for, so the guest's probe for a clash finds none. */
static bool arp_input(struct netstack *stack, struct slice packet)
{
    const uint32_t gateway = htonl(NET_GATEWAY_ADDRESS);
    struct ether_arp request;

    if (!slice_take(&packet, &request, sizeof(request)) || request.arp_hrd != htons(ARPHRD_ETHER) ||
        request.arp_pro != htons(ETHERTYPE_IP) || request.arp_hln != ETH_ALEN ||
        request.arp_pln != sizeof(gateway))
        return false;
    if (request.arp_op != htons(ARPOP_REQUEST) ||
        memcmp(request.arp_tpa, &gateway, sizeof(gateway)) != 0)
        return true;

    struct ether_header header = link_header(&stack->link, ETHERTYPE_ARP);
    struct ether_arp reply = {.ea_hdr = request.ea_hdr};

    reply.arp_op = htons(ARPOP_REPLY);
    memcpy(reply.arp_sha, LINK_GATEWAY_MAC, ETH_ALEN);
    memcpy(reply.arp_spa, &gateway, sizeof(gateway));
    memcpy(reply.arp_tha, request.arp_sha, ETH_ALEN);
    memcpy(reply.arp_tpa, request.arp_spa, sizeof(gateway));
    link_post(stack, SLICE(&header, sizeof(header)), SLICE(&reply, sizeof(reply)));
    return true;
}

bool link_input(struct netstack *stack, struct slice frame, bool offloaded)
{
    const uint8_t group_bit = 1;
    struct ether_header header;

    if (!slice_take(&frame, &header, sizeof(header)) || header.ether_shost[0] & group_bit)
        return false;
    /* Not a fault: a guest with IPv6 solicits routers as soon as its link is up. */
    if (header.ether_type != htons(ETHERTYPE_IP) && header.ether_type != htons(ETHERTYPE_ARP))
        return true;
    memcpy(stack->link.guest_mac, header.ether_shost, ETH_ALEN);
    if (header.ether_type == htons(ETHERTYPE_ARP))
        return arp_input(stack, frame);
    return ip_input(stack, frame, offloaded);
}

bool link_send(struct netstack *stack, const struct netstack_frame *frame)
{
    if (!stack->link.full)
        stack->link.full = !stack->host->transmit(stack->host, frame);
    return !stack->link.full;
}

void link_post(struct netstack *stack, struct slice head, struct slice body)
{
    struct chain *backlog = &stack->link.backlog;

    if (!link_send(stack, &(struct netstack_frame){.head = head, .body = body}) &&
        backlog->size < LINK_BACKLOG_MAX)
        chain_push_packet(&stack->pool, backlog, head, body, POOL_FOR_GUEST);
}

void link_flush(struct netstack *stack)
{
    struct iovec storage[CHAIN_PIECES(CHAIN_PACKET_MAX)];
    struct chain *backlog = &stack->link.backlog;

    stack->link.full = false;
    while (backlog->size) {
        struct netstack_frame frame = {.body = chain_first_packet(&stack->pool, backlog, storage)};

        if (!link_send(stack, &frame))
            break;
        chain_pop_packet(&stack->pool, backlog);
    }
}
