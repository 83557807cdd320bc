/* The NAT's addresses never change, so they are set directly. It serves no DHCP. */
#include "guest-init/network.h"

#include <net/if.h>
#include <net/route.h>
#include <netinet/in.h>
#include <string.h>
#include <sys/ioctl.h>

#include "base/fd.h"
#include "guest-init/credentials.h"
#include "guest-init/relay.h"
#include "guest-init/scaffold.h"
#include "proto/net.h"

#define INTERFACE "eth0"

static struct sockaddr ipv4(uint32_t address)
{
    struct sockaddr_in in = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(address)};
    struct sockaddr generic;

    memcpy(&generic, &in, sizeof(generic));
    return generic;
}

int network_prepare(struct error *err)
{
    AUTO_CLOSE int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    struct ifreq loopback = {.ifr_name = "lo", .ifr_flags = IFF_UP};
    /* An address of class C brings NET_NETMASK with it. */
    struct ifreq address = {.ifr_name = INTERFACE, .ifr_addr = ipv4(NET_GUEST_ADDRESS)};
    struct ifreq up = {.ifr_name = INTERFACE, .ifr_flags = IFF_UP | IFF_MULTICAST};
    struct rtentry route = {
        .rt_dst = ipv4(INADDR_ANY),
        .rt_genmask = ipv4(INADDR_ANY),
        .rt_gateway = ipv4(NET_GATEWAY_ADDRESS),
        .rt_flags = RTF_UP | RTF_GATEWAY,
    };

    if (ioctl(fd, SIOCSIFFLAGS, &loopback) < 0 || ioctl(fd, SIOCSIFADDR, &address) < 0 ||
        ioctl(fd, SIOCSIFFLAGS, &up) < 0 || ioctl(fd, SIOCADDRT, &route) < 0)
        return error_errno(err, "cannot configure the guest's network");
    return 0;
}

int network_provide_resolver(struct error *err)
{
    return scaffold_write(SCAFFOLD_RESOLVER, "nameserver 192.168.127.1\noptions edns0\n", err);
}

int network_configure(const json_t *network, struct error *err)
{
    static bool configured;

    if (credentials_provide(network, err) < 0 || (!configured && relay_listen(network, err) < 0))
        return -1;
    configured = true;
    return relay_show_host_ports(json_object_get(network, "host-ports"), err);
}
