/*
 * Forwards come over vsock and not through the NAT, so that they reach a server that is bound to
 * the guest's loopback. Nothing here waits: a slow server must not hold up init.
 */
#include "guest-init/relay.h"

#include <netinet/in.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <linux/vm_sockets.h>

#include "base/fd.h"
#include "guest-init/container_network.h"
#include "proto/credentials.h"
#include "proto/json.h"
#include "proto/net.h"
#include "proto/relay.h"
#include "proto/vsock.h"

#define SOCKET_FLAGS (SOCK_NONBLOCK | SOCK_CLOEXEC)

union address {
    struct sockaddr any;
    struct sockaddr_in ipv4;
    struct sockaddr_in6 ipv6;
    struct sockaddr_vm vsock;
    struct sockaddr_un local;
};

/* Where a server in the guest may be, in the order of trying. */
enum place {
    IPV4_LOOPBACK,
    IPV6_LOOPBACK,
    INTERFACE,
    PLACES
};

struct connection {
    struct relay relay;
    struct event_watch setup; /* until the relay is open */
    union {
        struct relay_request request;
        struct relay_visit visit;
    };
    size_t request_size, whole_size;
    unsigned places_tried;
    int near, far;
};

struct listener {
    struct event_watch watch;
    uint32_t service;   /* the host's vsock port that it leads to, or 0 if the host connects */
    uint16_t host_port; /* to ask that for, or 0 */
    bool takes_visits;
    struct listener *next;
};

static struct listener *listeners;

static union address address_at(enum place place, const struct relay_request *request)
{
    uint32_t usual = place == INTERFACE ? NET_GUEST_ADDRESS : INADDR_LOOPBACK;
    uint16_t port = htons(request->port);

    if (place == IPV6_LOOPBACK && !request->address)
        return (union address){.ipv6 = {AF_INET6, port, .sin6_addr = IN6ADDR_LOOPBACK_INIT}};
    return (union address){.ipv4 = {AF_INET, port, {htonl(request->address ?: usual)}, {0}}};
}

static union address vsock_address(unsigned cid, unsigned port)
{
    return (union address){.vsock = {.svm_family = AF_VSOCK, .svm_cid = cid, .svm_port = port}};
}

/* `client` is the address to come from, or 0. */
static int start_connecting(union address address, int type, uint32_t client)
{
    AUTO_CLOSE int fd = socket(address.any.sa_family, type | SOCKET_FLAGS, 0);

    if (fd < 0 || (client && container_network_disguise(fd, client, type == SOCK_DGRAM) < 0) ||
        (connect(fd, &address.any, sizeof(address)) < 0 && errno != EINPROGRESS))
        return -1;
    return fd_take(&fd);
}

static bool connect_failed(int fd)
{
    int code = 0;

    return getsockopt(fd, SOL_SOCKET, SO_ERROR, &code, &(socklen_t){sizeof(code)}) < 0 || code;
}

static void wait_for(struct connection *connection, int fd, unsigned events,
                     void (*ready)(struct event_watch *, unsigned))
{
    connection->setup.ready = ready;
    events_watch(&connection->setup, fd, events);
}

static void give_up(struct connection *connection)
{
    events_unwatch(&connection->setup);
    relay_refuse(&connection->near);
    fd_close(&connection->far);
    free(connection);
}

static void relay_ended(struct relay *relay, bool cleanly)
{
    struct connection *connection = container_of(relay, struct connection, relay);

    if (connection->visit.client && relay->datagrams)
        container_network_unmask(relay->near.fd);
    relay_close(relay, cleanly);
    free(connection);
}

static void open_relay(struct connection *connection, const struct relay_request *request)
{
    connection->relay.ended = relay_ended;
    connection->relay.datagrams = connection->request.datagrams;
    relay_open(&connection->relay, connection->near, connection->far, request);
}

/* Connecting tells nothing of a UDP server, but failing to take its address does. */
static bool has_datagram_server(union address address)
{
    AUTO_CLOSE int fd = socket(address.any.sa_family, SOCK_DGRAM | SOCKET_FLAGS, 0);

    return bind(fd, &address.any, sizeof(address)) < 0 && errno == EADDRINUSE;
}

static void server_answered(struct event_watch *watch, unsigned events);

static void try_next_place(struct connection *connection)
{
    const struct relay_request *request = &connection->request;

    fd_close(&connection->near);
    while (connection->near < 0 && connection->places_tried < (request->address ? 1 : PLACES)) {
        union address address = address_at(connection->places_tried++, request);

        if (!request->datagrams || request->address || has_datagram_server(address))
            connection->near = start_connecting(
                address, request->datagrams ? SOCK_DGRAM : SOCK_STREAM, connection->visit.client);
    }
    if (connection->near < 0)
        give_up(connection);
    else
        wait_for(connection, connection->near, EPOLLOUT, server_answered);
}

static void server_answered(struct event_watch *watch, unsigned events)
{
    struct connection *connection = container_of(watch, struct connection, setup);

    (void)events;
    events_unwatch(watch);
    if (connect_failed(connection->near))
        try_next_place(connection);
    else
        open_relay(connection, NULL);
}

static void request_ready(struct event_watch *watch, unsigned events)
{
    struct connection *connection = container_of(watch, struct connection, setup);
    int complete = relay_read_request(watch->fd, &connection->visit, connection->whole_size,
                                      &connection->request_size);

    (void)events;
    if (complete < 0) {
        give_up(connection);
    } else if (complete) {
        if (connection->visit.client)
            connection->request.address =
                container_network_destination(connection->request.address);
        events_unwatch(watch);
        try_next_place(connection);
    }
}

static void host_answered(struct event_watch *watch, unsigned events)
{
    struct connection *connection = container_of(watch, struct connection, setup);

    (void)events;
    events_unwatch(watch);
    if (connect_failed(connection->far))
        give_up(connection);
    else
        open_relay(connection, connection->request.port ? &connection->request : NULL);
}

static void someone_connects(struct event_watch *watch, unsigned events)
{
    const struct listener *listener = container_of(watch, struct listener, watch);
    struct connection *connection = must_alloc(sizeof(*connection));
    int fd = accept4(watch->fd, NULL, NULL, SOCKET_FLAGS);

    (void)events;
    connection->request.port = listener->host_port;
    connection->whole_size =
        listener->takes_visits ? sizeof(connection->visit) : sizeof(connection->request);
    connection->near = listener->service ? fd : -1;
    connection->far = fd;
    if (listener->service && fd >= 0)
        connection->far =
            start_connecting(vsock_address(VMADDR_CID_HOST, listener->service), SOCK_STREAM, 0);

    if (connection->far < 0)
        give_up(connection);
    else if (listener->service)
        wait_for(connection, connection->far, EPOLLOUT, host_answered);
    else
        wait_for(connection, connection->far, EPOLLIN, request_ready);
}

static int listen_at(union address address, uint32_t service, uint16_t host_port)
{
    AUTO_CLOSE int fd = socket(address.any.sa_family, SOCK_STREAM | SOCKET_FLAGS, 0);

    if (host_port) /* or its last connections would keep it from being shown again */
        setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    if (fd < 0 || bind(fd, &address.any, sizeof(address.local)) < 0 || listen(fd, SOMAXCONN) < 0)
        return -1;
    struct listener *listener = must_alloc(sizeof(*listener));
    *listener = (struct listener){{.ready = someone_connects},
                                  service,
                                  host_port,
                                  .next = listeners,
                                  .takes_visits = address.any.sa_family == AF_VSOCK &&
                                                  address.vsock.svm_port == VSOCK_PORT_VISIT};
    listeners = listener;
    events_watch(&listener->watch, fd_take(&fd), EPOLLIN);
    return 0;
}

int relay_listen_for_visits(struct error *err)
{
    if (listen_at(vsock_address(VMADDR_CID_ANY, VSOCK_PORT_VISIT), 0, 0) < 0)
        return error_errno(err, "cannot listen for the container's clients");
    return 0;
}

int relay_listen(const json_t *network, struct error *err)
{
    union address agent = {.local = {AF_UNIX, CREDENTIALS_SSH_AGENT}};

    if (listen_at(vsock_address(VMADDR_CID_ANY, VSOCK_PORT_RELAY), 0, 0) < 0)
        return error_errno(err, "cannot listen for forwarded connections");
    if (json_get_flag(network, "ssh-agent") &&
        (listen_at(agent, VSOCK_PORT_SSH_AGENT, 0) < 0 || chmod(CREDENTIALS_SSH_AGENT, 0666) < 0))
        return error_errno(err, "cannot listen on " CREDENTIALS_SSH_AGENT);
    return 0;
}

static bool has_port(const json_t *ports, uint16_t port)
{
    for (size_t i = 0; i < json_array_size(ports); i++)
        if (json_integer_value(json_array_get(ports, i)) == port)
            return true;
    return false;
}

static void close_other_ports(const json_t *host_ports)
{
    for (struct listener **link = &listeners, *listener; (listener = *link);) {
        if (!listener->host_port || has_port(host_ports, listener->host_port)) {
            link = &listener->next;
            continue;
        }
        *link = listener->next;
        events_unwatch(&listener->watch);
        fd_close(&listener->watch.fd);
        free(listener);
    }
}

/* A port that is shown already is in use, as is one that a server of the guest's has. */
int relay_show_host_ports(const json_t *host_ports, struct error *err)
{
    close_other_ports(host_ports);
    for (size_t i = 0; i < json_array_size(host_ports); i++) {
        struct relay_request at = {.port = json_integer_value(json_array_get(host_ports, i))};

        if (listen_at(address_at(IPV4_LOOPBACK, &at), VSOCK_PORT_RELAY, at.port) < 0 &&
            errno != EADDRINUSE)
            return error_errno(err, "cannot listen on the guest's port %u", at.port);
        /* A kernel may lack IPv6. */
        listen_at(address_at(IPV6_LOOPBACK, &at), VSOCK_PORT_RELAY, at.port);
    }
    return 0;
}
