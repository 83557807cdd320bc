/* Listens, and makes a crossing of each TCP connection and of each UDP client. */
#include "supervisor/net/forwards.h"

#include <netinet/in.h>

#include "base/fd.h"
#include "base/log.h"
#include "proto/vsock.h"

#define PICK_TRIES 16 /* for a port that is free on both loopback addresses */
#define ACCEPT_PAUSE_MS 100

union address {
    struct sockaddr any;
    struct sockaddr_in ipv4;
    struct sockaddr_in6 ipv6;
};

struct listener {
    struct event_watch watch;
    struct bound_port *forward;
};

struct bound_port {
    struct listeners *all;
    struct forward spec;
    uint16_t port;
    bool is_wanted;
    struct listener sockets[2];
    struct event_timer pause;
    LIST_HEAD(, sender) senders;
    TAILQ_ENTRY(bound_port) link;
};

/* A client of a UDP port. */
struct sender {
    struct crossing crossing; /* first, as crossings.c frees it */
    union address address;
    int socket;
    struct in_addr asked; /* which of the host's addresses it wrote to, and expects replies from */
    struct event_timer idle;
    LIST_ENTRY(sender) link;
};

union packet_info {
    struct cmsghdr header;
    char space[CMSG_SPACE(sizeof(struct in_pktinfo))];
};

static void watch_listeners(struct bound_port *forward, unsigned events)
{
    for (struct listener *it = forward->sockets; it < forward->sockets + 2; it++)
        if (it->watch.fd >= 0)
            events_watch(&it->watch, it->watch.fd, events);
}

static void watch_for_clients(struct bound_port *forward)
{
    watch_listeners(forward, forward->all->begun || forward->all->guest_wanted ? EPOLLIN : 0);
}

static void pause_over(struct event_timer *timer)
{
    watch_for_clients(container_of(timer, struct bound_port, pause));
}

static bool is_visit(const struct bound_port *forward, const struct remote *client)
{
    return forward->all->are_mirrors && client->address >> IN_CLASSA_NSHIFT != IN_LOOPBACKNET &&
           forward->spec.bind >> IN_CLASSA_NSHIFT != IN_LOOPBACKNET;
}

static void cross(struct crossing *crossing, struct bound_port *forward, int near, int far)
{
    struct relay_visit visit = {forward->spec.guest, crossing->remote.address};
    union address asked = {.ipv6 = {0}};

    if (!is_visit(forward, &crossing->remote))
        return crossings_open(forward->all->crossings, crossing, near, far, &visit.request);
    if (!visit.request.address && getsockname(near, &asked.any, &(socklen_t){sizeof(asked)}) == 0)
        visit.request.address = ntohl(asked.ipv4.sin_addr.s_addr);
    buffer_append(&crossing->relay.outgoing, &visit, sizeof(visit));
    crossings_open(forward->all->crossings, crossing, near, far, NULL);
}

/* Returns the stream to the guest, or -1. A client at ::1 counts as 127.0.0.1. */
static int admit(struct crossing *crossing, struct bound_port *forward, const union address *client)
{
    struct error err;

    crossing->owner = forward->all->are_mirrors && !forward->spec.guest.datagrams ? NULL : forward;
    crossing->remote = (struct remote){
        .address = client->any.sa_family == AF_INET ? ntohl(client->ipv4.sin_addr.s_addr)
                                                    : INADDR_LOOPBACK,
        .port = forward->port,
        .protocol = forward->spec.guest.datagrams ? RULE_UDP : RULE_TCP,
        .inbound = true,
    };
    if (!crossings_admit(forward->all->crossings, &crossing->remote))
        return -1;
    int far = vsock_dial(forward->all->vsock,
                         is_visit(forward, &crossing->remote) ? VSOCK_PORT_VISIT : VSOCK_PORT_RELAY,
                         &err);
    if (far < 0)
        log_limited("%s", err.text);
    return far;
}

static void connection_came(struct event_watch *watch, unsigned events)
{
    struct bound_port *forward = container_of(watch, struct listener, watch)->forward;
    union address client = {0};
    int near =
        accept4(watch->fd, &client.any, &(socklen_t){sizeof(client)}, SOCK_NONBLOCK | SOCK_CLOEXEC);

    (void)events;
    if (near < 0) { /* out of descriptors, it would otherwise be reported again at once */
        watch_listeners(forward, 0);
        events_start_timer(&forward->pause, ACCEPT_PAUSE_MS);
        return;
    }
    struct crossing *crossing = must_alloc(sizeof(*crossing));
    int far = admit(crossing, forward, &client);
    if (far >= 0) {
        cross(crossing, forward, near, far);
    } else {
        relay_refuse(&near);
        free(crossing);
    }
}

static void reply(struct relay *relay, const void *datagram, size_t size)
{
    struct sender *sender = container_of(relay, struct sender, crossing.relay);
    struct in_pktinfo source = {.ipi_spec_dst = sender->asked};
    union packet_info info = {.header = {CMSG_LEN(sizeof(source)), SOL_IP, IP_PKTINFO}};
    struct msghdr message = {
        .msg_name = &sender->address,
        .msg_namelen = sizeof(sender->address),
        .msg_iov = &(struct iovec){(void *)datagram, size},
        .msg_iovlen = 1,
        .msg_control = &info,
        .msg_controllen = sender->asked.s_addr ? sizeof(info) : 0,
    };

    memcpy(CMSG_DATA(&info.header), &source, sizeof(source));
    sendmsg(sender->socket, &message, 0);
    events_start_timer(&sender->idle, FORWARD_IDLE_MS);
}

static void sender_idle(struct event_timer *timer)
{
    crossings_end(&container_of(timer, struct sender, idle)->crossing, "closed");
}

static void release_sender(struct crossing *crossing)
{
    struct sender *sender = container_of(crossing, struct sender, crossing);

    events_stop_timer(&sender->idle);
    LIST_REMOVE(sender, link);
}

static struct sender *find_sender(struct bound_port *forward, const union address *address)
{
    struct sender *sender;

    LIST_FOREACH (sender, &forward->senders, link)
        if (!memcmp(&sender->address.ipv6, &address->ipv6, sizeof(address->ipv6)))
            return sender;
    sender = must_alloc(sizeof(*sender));
    int far = admit(&sender->crossing, forward, address);
    if (far < 0) {
        free(sender);
        return NULL;
    }
    sender->address = *address;
    sender->idle.expired = sender_idle;
    sender->crossing.release = release_sender;
    sender->crossing.relay.deliver = reply;
    LIST_INSERT_HEAD(&forward->senders, sender, link);
    cross(&sender->crossing, forward, -1, far);
    return sender;
}

static void datagram_came(struct event_watch *watch, unsigned events)
{
    static char datagram[RELAY_FRAME_MAX];
    union address client = {.ipv6 = {0}};
    union packet_info info = {.space = {0}};
    struct msghdr message = {&client, sizeof(client), &(struct iovec){datagram, sizeof(datagram)},
                             1,       &info,          sizeof(info),
                             0};
    ssize_t size = recvmsg(watch->fd, &message, 0);
    struct sender *sender;
    struct in_pktinfo asked;

    (void)events;
    if (size < 0 ||
        !(sender = find_sender(container_of(watch, struct listener, watch)->forward, &client)))
        return;
    memcpy(&asked, CMSG_DATA(&info.header), sizeof(asked));
    sender->asked = asked.ipi_spec_dst;
    sender->socket = watch->fd;
    events_start_timer(&sender->idle, FORWARD_IDLE_MS);
    relay_send(&sender->crossing.relay, datagram, (size_t)size);
}

static void client_came(struct event_watch *watch, unsigned events)
{
    struct bound_port *forward = container_of(watch, struct listener, watch)->forward;

    if (forward->all->guest_wanted)
        forward->all->guest_wanted(forward->all);
    else if (forward->spec.guest.datagrams)
        datagram_came(watch, events);
    else
        connection_came(watch, events);
}

/* Leaves the port that it got in `address`. */
static int open_listener(union address *address, bool datagrams)
{
    int family = address->any.sa_family, on = 1;
    AUTO_CLOSE int fd =
        socket(family, (datagrams ? SOCK_DGRAM : SOCK_STREAM) | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    if (fd < 0 || (!datagrams && setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) < 0) ||
        (datagrams && family == AF_INET &&
         setsockopt(fd, SOL_IP, IP_PKTINFO, &on, sizeof(on)) < 0) ||
        bind(fd, &address->any, sizeof(*address)) < 0 ||
        (!datagrams && listen(fd, SOMAXCONN) < 0) ||
        getsockname(fd, &address->any, &(socklen_t){sizeof(*address)}) < 0)
        return -1;
    return fd_take(&fd);
}

static int open_listeners(struct bound_port *forward)
{
    const struct forward *spec = &forward->spec;
    union address first = {.ipv4 = {AF_INET, htons(spec->host_port), {htonl(spec->bind)}, {0}}};
    AUTO_CLOSE int ipv4 = open_listener(&first, spec->guest.datagrams);
    union address second = {
        .ipv6 = {AF_INET6, first.ipv4.sin_port, .sin6_addr = IN6ADDR_LOOPBACK_INIT}};
    int ipv6 = -1;

    if (ipv4 < 0)
        return -1;
    /* A host may lack ::1. But if another server has it, "localhost" would lead there. */
    if (spec->bind == INADDR_LOOPBACK &&
        (ipv6 = open_listener(&second, spec->guest.datagrams)) < 0 && errno == EADDRINUSE)
        return -1;
    forward->port = ntohs(first.ipv4.sin_port);
    for (int i = 0; i < 2; i++) {
        forward->sockets[i].forward = forward;
        forward->sockets[i].watch.fd = i ? ipv6 : fd_take(&ipv4);
        forward->sockets[i].watch.ready = client_came;
    }
    return 0;
}

static const struct port *describe(const struct bound_port *forward, struct pool *pool)
{
    const struct relay_request *guest = &forward->spec.guest;
    char *bind = pool_alloc(pool, ADDRESS_TEXT_SIZE),
         *address = pool_alloc(pool, ADDRESS_TEXT_SIZE);
    struct port port = {.bind = address_format(forward->spec.bind, bind),
                        .host_port = forward->port,
                        .guest_address =
                            guest->address ? address_format(guest->address, address) : NULL,
                        .guest_port = guest->port,
                        .protocol = guest->datagrams ? "udp" : "tcp",
                        .picked = !forward->spec.host_port};

    return POOL_COPY(pool, port);
}

struct ports forwards_describe(const struct listeners *listeners, struct pool *pool)
{
    struct ports ports = {0};
    const struct bound_port *forward;

    TAILQ_FOREACH (forward, &listeners->ports, link)
        APPEND(pool, &ports, describe(forward, pool));
    return ports;
}

void forwards_init(struct listeners *listeners, struct crossings *crossings, struct vsock *vsock)
{
    *listeners = (struct listeners){.crossings = crossings, .vsock = vsock};
    TAILQ_INIT(&listeners->ports);
}

const struct port *forwards_add(struct listeners *listeners, const struct forward *spec,
                                struct pool *pool, struct error *err)
{
    if (listeners->count == FORWARDS_MAX)
        return AS_NULL(error_usage(err, "a sandbox forwards at most %d ports", FORWARDS_MAX));

    struct bound_port *forward = must_alloc(sizeof(*forward));
    char bind[ADDRESS_TEXT_SIZE];

    *forward = (struct bound_port){.all = listeners, .spec = *spec, .pause.expired = pause_over};
    for (int tries = 1; open_listeners(forward) < 0; tries++) {
        int code = errno;

        if (!spec->host_port && tries < PICK_TRIES)
            continue;
        error_of(
            err, code == EADDRINUSE ? ERROR_EXISTS : ERROR_HOST, "cannot listen on %s:%u: %s%s",
            address_format(spec->bind, bind), spec->host_port, strerror(code),
            code == EADDRINUSE || code == EACCES ? "; choose another host port, or 0 for any" : "");
        free(forward);
        return NULL;
    }
    TAILQ_INSERT_TAIL(&listeners->ports, forward, link);
    listeners->count++;
    watch_for_clients(forward);
    return describe(forward, pool);
}

static void close_forward(struct bound_port *forward)
{
    crossings_end_all(forward->all->crossings, forward, "forward-removed");
    events_stop_timer(&forward->pause);
    watch_listeners(forward, 0);
    fd_close(&forward->sockets[0].watch.fd);
    fd_close(&forward->sockets[1].watch.fd);
    TAILQ_REMOVE(&forward->all->ports, forward, link);
    forward->all->count--;
    free(forward);
}

/* Marks a bound port for each of `wanted` that has one, and returns the others. */
static struct forwards mark_wanted(struct listeners *listeners, struct forwards wanted,
                                   struct pool *pool)
{
    struct forwards missing = {0};
    struct bound_port *forward;

    TAILQ_FOREACH (forward, &listeners->ports, link)
        forward->is_wanted = false;
    FOR_EACH (spec, wanted) {
        TAILQ_FOREACH (forward, &listeners->ports, link)
            if (!forward->is_wanted && forward_equals(&forward->spec, spec))
                break;
        if (forward)
            forward->is_wanted = true;
        else
            APPEND(pool, &missing, spec);
    }
    return missing;
}

int forwards_add_missing(struct listeners *listeners, struct forwards wanted, struct error *err)
{
    AUTO_POOL struct pool pool = {0};
    struct forwards missing = mark_wanted(listeners, wanted, &pool);
    unsigned before = listeners->count;

    FOR_EACH (spec, missing) {
        if (forwards_add(listeners, spec, &pool, err))
            continue;
        while (listeners->count > before)
            /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it cannot follow TAILQ_REMOVE */
            close_forward(TAILQ_LAST(&listeners->ports, bound_ports));
        return -1;
    }
    return 0;
}

void forwards_keep_only(struct listeners *listeners, struct forwards wanted)
{
    AUTO_POOL struct pool pool = {0};

    mark_wanted(listeners, wanted, &pool);
    for (struct bound_port *forward = TAILQ_FIRST(&listeners->ports), *next; forward;
         forward = next) {
        next = TAILQ_NEXT(forward, link);
        if (!forward->is_wanted)
            close_forward(forward);
    }
}

void forwards_mirror(struct listeners *listeners, struct forwards wanted)
{
    AUTO_POOL struct pool pool = {0};
    struct error err;

    forwards_keep_only(listeners, wanted);

    struct forwards missing = mark_wanted(listeners, wanted, &pool);
    FOR_EACH (spec, missing)
        if (!forwards_add(listeners, spec, &pool, &err))
            log_limited("%s", err.text);
}

void forwards_remove(struct listeners *listeners, const char *text, struct pool *pool,
                     struct forwards *removed, struct forwards *twins)
{
    struct bound_port *forward, *next;

    for (forward = TAILQ_FIRST(&listeners->ports); forward; forward = next) {
        next = TAILQ_NEXT(forward, link);
        if (forward_is_meant(&forward->spec, forward->port, text)) {
            APPEND(pool, removed, POOL_COPY(pool, forward->spec));
            close_forward(forward);
        }
    }
    TAILQ_FOREACH (forward, &listeners->ports, link)
        if (removed->count && forward_equals(&forward->spec, *removed->items))
            APPEND(pool, twins, *removed->items);
}

void forwards_begin(struct listeners *listeners)
{
    struct bound_port *forward;

    listeners->begun = true;
    TAILQ_FOREACH (forward, &listeners->ports, link)
        watch_listeners(forward, EPOLLIN);
}

void forwards_hold(struct listeners *listeners, void (*wanted)(struct listeners *listeners))
{
    struct bound_port *forward;

    listeners->begun = false;
    listeners->guest_wanted = wanted;
    TAILQ_FOREACH (forward, &listeners->ports, link)
        watch_for_clients(forward);
}
