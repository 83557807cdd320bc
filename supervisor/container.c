#include "supervisor/container.h"

#include <fcntl.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netinet/in.h>

#include "base/file.h"
#include "base/text.h"
#include "supervisor/sandbox.h"

#define RESOLVER_MAX (64 * KIB)

static uint32_t ipv4_of(const struct sockaddr *address)
{
    return ntohl(((const struct sockaddr_in *)address)->sin_addr.s_addr);
}

static void add_addresses(struct container_network *network, struct pool *pool)
{
    struct ifaddrs *all;

    if (getifaddrs(&all) < 0)
        return;
    for (const struct ifaddrs *at = all; at; at = at->ifa_next) {
        if (!at->ifa_addr || at->ifa_addr->sa_family != AF_INET || at->ifa_flags & IFF_LOOPBACK)
            continue;

        struct container_address address = {ipv4_of(at->ifa_addr),
                                            (uint64_t)__builtin_popcount(ipv4_of(at->ifa_netmask))};
        if (address.address != NET_GATEWAY_ADDRESS && address.address != NET_GUEST_ADDRESS)
            APPEND(pool, &network->addresses, POOL_COPY(pool, address));
    }
    freeifaddrs(all);
}

/* The engine's file, with the gateway for its servers, which may be on the namespace's loopback. */
static const char *resolver_for_guest(const struct sandbox *sandbox, struct pool *pool)
{
    const char *path = sandbox->first_spec->container->resolver;
    AUTO_FREE char *text =
        path ? file_read_text(AT_FDCWD, path, RESOLVER_MAX, &(struct error){0}) : NULL;
    bool searches = !sandbox->network->broker.resolver.search.is_off;
    struct texts lines = TEXTS("nameserver 192.168.127.1");

    for (char *rest = text, *line; (line = strsep(&rest, "\n"));)
        if (text_begins(line, "options") ||
            (!searches && (text_begins(line, "search") || text_begins(line, "domain"))))
            APPEND(pool, &lines, line);
    return texts_join(pool, lines, "", "\n");
}

const char *container_describe_network(const struct sandbox *sandbox, struct pool *pool)
{
    struct container_network network = {.resolver = resolver_for_guest(sandbox, pool)};

    add_addresses(&network, pool);
    return shape_print(&container_network_shape, &network, JSON_COMPACT, pool);
}
