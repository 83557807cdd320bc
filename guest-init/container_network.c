#include "guest-init/container_network.h"

#include <fcntl.h>
#include <linux/fib_rules.h>
#include <linux/rtnetlink.h>
#include <net/if.h>
#include <netinet/in.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/paths.h"
#include "guest-init/netlink.h"
#include "guest-init/relay.h"
#include "guest-init/servers.h"
#include "proto/net.h"

#define INTERFACE "eth0"
#define POD_INTERFACE "pod0" /* with no network, it still leads to the others' loopback */
#define DRIVER "/sys/bus/virtio/drivers/virtio_net"
#define LOOPBACK_INDEX 1
/* This table sends everything back to the guest itself. The mark keeps clear of kube-proxy's. */
#define VISITORS_TABLE 127
#define VISITORS_MARK UINT32_C(0x7f0000)
#define CREATE (NLM_F_CREATE | NLM_F_EXCL)

static const struct container_network *connected;

static int remove_interface(void)
{
    char device[PATH_MAX] = "";

    if (readlink("/sys/class/net/" INTERFACE "/device", device, sizeof(device) - 1) < 0)
        return -1;
    return file_set(AT_FDCWD, DRIVER "/unbind", paths_name(device));
}

static int keep_only_gateway(void)
{
    struct rtmsg route = {AF_INET, .rtm_table = RT_TABLE_MAIN, .rtm_scope = RT_SCOPE_NOWHERE};
    struct ifinfomsg link = {.ifi_index = (int)if_nametoindex(INTERFACE)};
    struct netlink_request removal = netlink_begin(RTM_DELROUTE, 0, &route, sizeof(route));
    struct netlink_request renaming = netlink_begin(RTM_SETLINK, 0, &link, sizeof(link));

    NETLINK_ADD(&renaming, IFLA_IFNAME, POD_INTERFACE);
    return netlink_call(NETLINK_ROUTE, &removal, NULL)
               ?: netlink_call(NETLINK_ROUTE, &renaming, NULL);
}

/* With no route: its neighbours are reached through the NAT, like all else. */
static int add_address(const struct container_address *given)
{
    struct ifaddrmsg address = {AF_INET, (uint8_t)given->prefix,
                                .ifa_index = if_nametoindex(INTERFACE)};
    struct netlink_request request =
        netlink_begin(RTM_NEWADDR, NLM_F_CREATE | NLM_F_REPLACE, &address, sizeof(address));

    NETLINK_ADD(&request, IFA_LOCAL, (uint32_t){htonl((uint32_t)given->address)});
    NETLINK_ADD(&request, IFA_FLAGS, (uint32_t){IFA_F_NOPREFIXROUTE});
    return netlink_call(NETLINK_ROUTE, &request, NULL);
}

static uint32_t first_address(void)
{
    return connected->addresses.count ? (uint32_t)connected->addresses.items[0]->address
                                      : NET_GUEST_ADDRESS;
}

static struct netlink_request begin_rule(uint16_t type, uint16_t flags, uint8_t prefix)
{
    struct fib_rule_hdr rule = {AF_INET, prefix, .table = VISITORS_TABLE, .action = FR_ACT_TO_TBL};
    struct netlink_request request = netlink_begin(type, flags, &rule, sizeof(rule));

    NETLINK_ADD(&request, FRA_PRIORITY, (uint32_t){VISITORS_TABLE});
    return request;
}

/* An accepted connection, and a reset, take the mark of the SYN. */
static int prepare_for_visitors(void)
{
    struct rtmsg route = {AF_INET, .rtm_table = VISITORS_TABLE, .rtm_protocol = RTPROT_STATIC,
                          .rtm_scope = RT_SCOPE_HOST, .rtm_type = RTN_LOCAL};
    struct netlink_request back = netlink_begin(RTM_NEWROUTE, CREATE, &route, sizeof(route));
    struct netlink_request marked = begin_rule(RTM_NEWRULE, CREATE, 0);

    NETLINK_ADD(&back, RTA_OIF, (uint32_t){LOOPBACK_INDEX});
    NETLINK_ADD(&back, RTA_PREFSRC, (uint32_t){htonl(first_address())});
    NETLINK_ADD(&marked, FRA_FWMARK, (uint32_t){VISITORS_MARK});
    return netlink_call(NETLINK_ROUTE, &back, NULL) ?: netlink_call(NETLINK_ROUTE, &marked, NULL)
               ?: file_set(AT_FDCWD, "/proc/sys/net/ipv4/tcp_fwmark_accept", "1")
               ?: file_set(AT_FDCWD, "/proc/sys/net/ipv4/fwmark_reflect", "1");
}

int container_network_connect(struct link *link, const struct container_network *network,
                              bool is_alone, struct error *err)
{
    connected = network;
    if (!network->addresses.count && (is_alone ? remove_interface() : keep_only_gateway()) < 0)
        return error_errno(err, "cannot take " INTERFACE " away");
    if (!network->addresses.count && is_alone)
        return 0;
    FOR_EACH (address, network->addresses)
        if (add_address(address) < 0)
            return error_errno(err, "cannot give the guest the container's address");
    return relay_listen_for_visits(err) ?: servers_follow(link, err);
}

uint32_t container_network_destination(uint32_t asked)
{
    FOR_EACH (own, connected->addresses)
        if (own->address == asked)
            return asked;
    return asked == NET_GUEST_ADDRESS ? asked : first_address();
}

/* A server's reply to a datagram has no mark, so each such client has a rule. */
static int change_datagram_rule(int socket, uint16_t type, uint16_t flags)
{
    struct netlink_request rule = begin_rule(type, flags, 32);
    struct sockaddr_in own = {0};

    if (getsockname(socket, &own, &(socklen_t){sizeof(own)}) < 0)
        return -1;

    struct fib_rule_port_range port = {ntohs(own.sin_port), ntohs(own.sin_port)};
    NETLINK_ADD(&rule, FRA_DST, own.sin_addr);
    NETLINK_ADD(&rule, FRA_IP_PROTO, (uint8_t){IPPROTO_UDP});
    NETLINK_ADD(&rule, FRA_DPORT_RANGE, port);
    return netlink_call(NETLINK_ROUTE, &rule, NULL);
}

int container_network_disguise(int socket, uint32_t client, bool datagrams)
{
    static bool is_prepared;
    struct sockaddr_in from = {AF_INET, .sin_addr.s_addr = htonl(client)};
    uint32_t mark = VISITORS_MARK;

    if (!is_prepared && prepare_for_visitors() < 0)
        return -1;
    is_prepared = true;
    if (setsockopt(socket, SOL_IP, IP_TRANSPARENT, &(int){1}, sizeof(int)) < 0 ||
        setsockopt(socket, SOL_SOCKET, SO_MARK, &mark, sizeof(mark)) < 0 ||
        bind(socket, &from, sizeof(from)) < 0)
        return -1;
    return datagrams ? change_datagram_rule(socket, RTM_NEWRULE, CREATE) : 0;
}

void container_network_unmask(int socket)
{
    change_datagram_rule(socket, RTM_DELRULE, 0);
}
