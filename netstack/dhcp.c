#include "netstack/dhcp.h"

#include <arpa/inet.h>

#include "netstack/stack.h"
#include "netstack/udp.h"
#include "netstack/wire.h"

#define MAGIC_COOKIE 0x63825363
#define LEASE_FOREVER UINT32_MAX

enum {
    BOOTREQUEST = 1,
    BOOTREPLY = 2
};

/* RFC 2132, 9.6 */
enum {
    DHCPDISCOVER = 1,
    DHCPOFFER = 2,
    DHCPREQUEST = 3,
    DHCPACK = 5,
    DHCPNAK = 6,
    DHCPINFORM = 8
};

enum {
    OPTION_PAD = 0,
    OPTION_NETMASK = 1,
    OPTION_ROUTER = 3,
    OPTION_DNS_SERVER = 6,
    OPTION_MTU = 26,
    OPTION_REQUESTED_ADDRESS = 50,
    OPTION_LEASE_TIME = 51,
    OPTION_MESSAGE_TYPE = 53,
    OPTION_SERVER = 54,
    OPTION_END = 255,
};

struct dhcp_header {
    uint8_t op, htype, hlen, hops;
    uint32_t xid;
    uint16_t secs, flags;
    uint32_t ciaddr, yiaddr, siaddr, giaddr;
    uint8_t chaddr[16], sname[64], file[128];
    uint32_t cookie;
};

struct dhcp_request {
    struct dhcp_header header;
    uint32_t type, address, server;
};

static bool parse_options(struct reader options, struct dhcp_request *request)
{
    for (uint32_t code; options.left && (code = read_number(&options, 1)) != OPTION_END;) {
        if (code == OPTION_PAD)
            continue;

        struct reader value = read_vector(&options, 1);

        if (code == OPTION_MESSAGE_TYPE)
            request->type = read_number(&value, 1);
        else if (code == OPTION_REQUESTED_ADDRESS)
            request->address = read_number(&value, 4);
        else if (code == OPTION_SERVER)
            request->server = read_number(&value, 4);
        if (value.failed)
            return false;
    }
    return true;
}

static void write_option(struct writer *options, uint8_t code, uint8_t size, uint32_t value)
{
    write_number(options, 1, code);
    write_number(options, 1, size);
    write_number(options, size, value);
}

static void post_reply(struct netstack *stack, const struct dhcp_request *request, uint8_t type)
{
    const struct flow_key key = {NET_GATEWAY_ADDRESS, DHCP_SERVER_PORT, DHCP_CLIENT_PORT,
                                 IPPROTO_UDP};
    struct {
        struct dhcp_header header;
        uint8_t options[60]; /* which makes the 300 bytes that BOOTP clients insist on */
    } reply = {request->header, {0}};
    struct writer options = {reply.options, 0, sizeof(reply.options)};
    bool leases = type != DHCPNAK && request->type != DHCPINFORM;
    bool configured = type != DHCPNAK && request->header.ciaddr == htonl(NET_GUEST_ADDRESS);

    reply.header.op = BOOTREPLY;
    reply.header.secs = 0;
    reply.header.yiaddr = leases ? htonl(NET_GUEST_ADDRESS) : 0;
    write_option(&options, OPTION_MESSAGE_TYPE, 1, type);
    write_option(&options, OPTION_SERVER, 4, NET_GATEWAY_ADDRESS);
    if (leases)
        write_option(&options, OPTION_LEASE_TIME, 4, LEASE_FOREVER);
    if (type != DHCPNAK) {
        write_option(&options, OPTION_NETMASK, 4, NET_NETMASK);
        write_option(&options, OPTION_ROUTER, 4, NET_GATEWAY_ADDRESS);
        write_option(&options, OPTION_DNS_SERVER, 4, NET_GATEWAY_ADDRESS);
        write_option(&options, OPTION_MTU, 2, stack->link.guest.mtu);
    }
    write_number(&options, 1, OPTION_END);
    udp_post(stack, &key, configured ? NET_GUEST_ADDRESS : INADDR_BROADCAST, &reply, sizeof(reply));
}

bool dhcp_input(struct netstack *stack, struct slice payload)
{
    struct dhcp_request request = {.server = NET_GATEWAY_ADDRESS};

    if (!slice_take(&payload, &request.header, sizeof(request.header)) ||
        request.header.op != BOOTREQUEST || request.header.cookie != htonl(MAGIC_COOKIE))
        return false;

    struct reader options = {.at = stack->scratch, .left = payload.size};

    slice_take(&payload, stack->scratch, payload.size);
    request.address = ntohl(request.header.ciaddr);
    if (!parse_options(options, &request))
        return false;

    if (request.type == DHCPDISCOVER)
        post_reply(stack, &request, DHCPOFFER);
    else if (request.type == DHCPINFORM)
        post_reply(stack, &request, DHCPACK);
    else if (request.type == DHCPREQUEST && request.server == NET_GATEWAY_ADDRESS)
        post_reply(stack, &request, request.address == NET_GUEST_ADDRESS ? DHCPACK : DHCPNAK);
    return true;
}
