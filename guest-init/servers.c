#include "guest-init/servers.h"

#include <fcntl.h>
#include <linux/inet_diag.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <sys/eventfd.h>

#include "base/fd.h"
#include "guest-init/netlink.h"
#include "proto/relay.h"

#define SWITCH "/sys/kernel/container_ports"

static struct link *supervisor;
static struct relay_request servers[LINK_SERVERS_MAX];
static size_t count;

static bool is_only_ipv6(const struct nlmsghdr *message)
{
    size_t fixed = NLMSG_LENGTH(sizeof(struct inet_diag_msg));
    int left = (int)(message->nlmsg_len - fixed);

    for (const struct rtattr *at = (const void *)((const char *)message + fixed); RTA_OK(at, left);
         at = RTA_NEXT(at, left))
        if (at->rta_type == INET_DIAG_SKV6ONLY)
            return *(const uint8_t *)RTA_DATA(at);
    return false;
}

/* Only IPv4 comes from outside, so a server for IPv6 alone is one on the loopback. */
static uint32_t address_of(const struct nlmsghdr *message)
{
    const struct inet_diag_msg *socket = NLMSG_DATA(message);
    const struct in6_addr *ipv6 = (const void *)socket->id.idiag_src;

    if (socket->idiag_family == AF_INET)
        return ntohl(socket->id.idiag_src[0]);
    if (IN6_IS_ADDR_V4MAPPED(ipv6))
        return ntohl(socket->id.idiag_src[3]);
    return IN6_IS_ADDR_UNSPECIFIED(ipv6) && !is_only_ipv6(message) ? INADDR_ANY : INADDR_LOOPBACK;
}

/* One on all addresses stands for every other on its port. */
static void add(const struct nlmsghdr *message)
{
    const struct inet_diag_msg *socket = NLMSG_DATA(message);
    struct relay_request found = {address_of(message), ntohs(socket->id.idiag_sport),
                                  socket->idiag_state != TCP_LISTEN};

    for (size_t i = count; i--;) {
        if (servers[i].port != found.port || servers[i].datagrams != found.datagrams)
            continue;
        if (servers[i].address == found.address || servers[i].address == INADDR_ANY)
            return;
        if (found.address == INADDR_ANY)
            servers[i] = servers[--count];
    }
    if (count < ARRAY_SIZE(servers))
        servers[count++] = found;
}

static void list(uint8_t family, uint8_t protocol, unsigned state)
{
    struct inet_diag_req_v2 wanted = {family, protocol, .idiag_states = 1U << state};
    struct netlink_request request =
        netlink_begin(SOCK_DIAG_BY_FAMILY, NLM_F_DUMP, &wanted, sizeof(wanted));

    netlink_call(NETLINK_SOCK_DIAG, &request, add);
}

static void changed(struct event_watch *watch, unsigned events)
{
    (void)events;
    eventfd_read(watch->fd, &(eventfd_t){0});
    count = 0;
    list(AF_INET, IPPROTO_TCP, TCP_LISTEN);
    list(AF_INET6, IPPROTO_TCP, TCP_LISTEN);
    list(AF_INET, IPPROTO_UDP, TCP_CLOSE);
    list(AF_INET6, IPPROTO_UDP, TCP_CLOSE);
    link_send(supervisor,
              (struct link_header){.kind = LINK_SERVERS, .length = count * sizeof(*servers)},
              servers);
}

int servers_follow(struct link *link, struct error *err)
{
    static struct event_watch watch = {.ready = changed};
    AUTO_CLOSE int changes = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    AUTO_CLOSE int kernel = open(SWITCH, O_WRONLY | O_CLOEXEC);

    if (changes < 0 || kernel < 0 || dprintf(kernel, "%d", changes) < 0)
        return error_errno(err, "cannot follow the guest's servers through " SWITCH);
    supervisor = link;
    events_watch(&watch, fd_take(&changes), EPOLLIN);
    return 0;
}
