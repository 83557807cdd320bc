/* Listens, and makes a crossing of each TCP connection and of each UDP client. */
#include "sandbox/net/forwards.h"

#include <netinet/in.h>
#include <string.h>

#include "base/fd.h"
#include "base/log.h"
#include "proto/vsock.h"
#include "sandbox/net/crossings.h"
#include "sandbox/vsock.h"

#define PICK_TRIES 16 /* for a port that is free on both loopback addresses */
#define ACCEPT_PAUSE_MS 100

union address {
    struct sockaddr any;
    struct sockaddr_in ipv4;
    struct sockaddr_in6 ipv6;
};

struct listener {
    struct event_watch watch;
    struct forward *forward;
};

struct forward {
    struct forward_spec spec;
    uint16_t port;
    struct listener listeners[2];
    struct event_timer pause;
    LIST_HEAD(, sender) senders;
    TAILQ_ENTRY(forward) link;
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

static TAILQ_HEAD(forward_queue, forward) forwards = TAILQ_HEAD_INITIALIZER(forwards);
static unsigned count;
static bool begun;
static void (*guest_wanted)(void);

static void watch_listeners(struct forward *forward, unsigned events)
{
    for (struct listener *it = forward->listeners; it < forward->listeners + 2; it++)
        if (it->watch.fd >= 0)
            events_watch(&it->watch, it->watch.fd, events);
}

static void watch_for_clients(struct forward *forward)
{
    watch_listeners(forward, begun || guest_wanted ? EPOLLIN : 0);
}

static void pause_over(struct event_timer *timer)
{
    watch_for_clients(container_of(timer, struct forward, pause));
}

/* Returns the stream to the guest, or -1. A client at ::1 counts as 127.0.0.1. */
static int admit(struct crossing *crossing, struct forward *forward, const union address *client)
{
    struct error err;

    crossing->owner = forward;
    crossing->remote = (struct remote){
        .address = client->any.sa_family == AF_INET ? ntohl(client->ipv4.sin_addr.s_addr)
                                                    : INADDR_LOOPBACK,
        .port = forward->port,
        .protocol = forward->spec.guest.datagrams ? RULE_UDP : RULE_TCP,
        .inbound = true,
    };
    if (!crossings_admit(&crossing->remote))
        return -1;
    int far = vsock_dial(VSOCK_PORT_RELAY, &err);
    if (far < 0)
        log_limited("%s", err.text);
    return far;
}

static void connection_came(struct event_watch *watch, unsigned events)
{
    struct forward *forward = container_of(watch, struct listener, watch)->forward;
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
        crossings_open(crossing, near, far, &forward->spec.guest);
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

static struct sender *find_sender(struct forward *forward, const union address *address)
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
    crossings_open(&sender->crossing, -1, far, &forward->spec.guest);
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
    if (guest_wanted)
        guest_wanted();
    else if (container_of(watch, struct listener, watch)->forward->spec.guest.datagrams)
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

static int open_listeners(struct forward *forward)
{
    const struct forward_spec *spec = &forward->spec;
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
        forward->listeners[i].forward = forward;
        forward->listeners[i].watch.fd = i ? ipv6 : fd_take(&ipv4);
        forward->listeners[i].watch.ready = client_came;
    }
    return 0;
}

static json_t *describe(const struct forward *forward)
{
    const struct relay_request *guest = &forward->spec.guest;
    char bind[ADDRESS_TEXT_SIZE], address[ADDRESS_TEXT_SIZE];

    return json_pack("{ss si ss? si ss sb}", "bind", address_format(forward->spec.bind, bind),
                     "host-port", forward->port, "guest-address",
                     guest->address ? address_format(guest->address, address) : NULL, "guest-port",
                     guest->port, "protocol", guest->datagrams ? "udp" : "tcp", "picked",
                     !forward->spec.host_port);
}

json_t *forwards_add(const char *text, struct error *err)
{
    struct forward_spec spec;

    if (forward_parse(&spec, text, err) < 0)
        return NULL;
    if (count == FORWARDS_MAX) {
        error_set(err, "a sandbox forwards at most %d ports", FORWARDS_MAX);
        return NULL;
    }
    struct forward *forward = must_alloc(sizeof(*forward));
    char bind[ADDRESS_TEXT_SIZE];

    forward->spec = spec;
    forward->pause.expired = pause_over;
    for (int tries = 1; open_listeners(forward) < 0; tries++) {
        int code = errno;

        if (!spec.host_port && tries < PICK_TRIES)
            continue;
        error_set(err, "cannot listen on %s:%u: %s%s", address_format(spec.bind, bind),
                  spec.host_port, strerror(code),
                  code == EADDRINUSE || code == EACCES ? "; choose another host port, or 0 for any"
                                                       : "");
        free(forward);
        return NULL;
    }
    TAILQ_INSERT_TAIL(&forwards, forward, link);
    count++;
    watch_for_clients(forward);
    return describe(forward);
}

int forwards_add_all(const json_t *texts, struct error *err)
{
    for (size_t i = 0; i < json_array_size(texts); i++) {
        json_auto_t *added = forwards_add(json_string_value(json_array_get(texts, i)) ?: "", err);

        if (!added)
            return -1;
    }
    return 0;
}

unsigned forwards_count(void)
{
    return count;
}

void forwards_begin(void)
{
    struct forward *forward;

    begun = true;
    TAILQ_FOREACH (forward, &forwards, link)
        watch_listeners(forward, EPOLLIN);
}

void forwards_hold(void (*wanted)(void))
{
    struct forward *forward;

    begun = false;
    guest_wanted = wanted;
    TAILQ_FOREACH (forward, &forwards, link)
        watch_for_clients(forward);
}

static void close_forward(struct forward *forward)
{
    crossings_end_all(forward, "forward-removed");
    events_stop_timer(&forward->pause);
    watch_listeners(forward, 0);
    fd_close(&forward->listeners[0].watch.fd);
    fd_close(&forward->listeners[1].watch.fd);
    TAILQ_REMOVE(&forwards, forward, link);
    count--;
    free(forward);
}

static bool is_meant(const struct forward *forward, const struct forward_spec *given,
                     const char *text)
{
    const struct forward_spec *spec = &forward->spec;
    bool whole = strchr(text, ':');

    if ((whole || strchr(text, '/')) && spec->guest.datagrams != given->guest.datagrams)
        return false;
    if (whole && (spec->bind != given->bind || spec->guest.port != given->guest.port))
        return false;
    return given->host_port == forward->port || given->host_port == spec->host_port;
}

int forwards_remove(const char *text, struct error *err)
{
    struct forward_spec given;
    unsigned before = count;

    if (forward_parse(&given, text, err) < 0)
        return -1;
    for (struct forward *forward = TAILQ_FIRST(&forwards), *next; forward; forward = next) {
        next = TAILQ_NEXT(forward, link);
        if (is_meant(forward, &given, text))
            close_forward(forward);
    }
    if (count == before)
        return error_set(err, "%s is not forwarded; `forward list` shows what is", text);
    return 0;
}

void forwards_keep_first(unsigned wanted)
{
    while (count > wanted)
        close_forward(TAILQ_LAST(&forwards, forward_queue));
}

json_t *forwards_describe(void)
{
    json_t *list = json_array();
    struct forward *forward;

    TAILQ_FOREACH (forward, &forwards, link)
        json_array_append_new(list, describe(forward));
    return list;
}

json_t *forwards_as_options(void)
{
    json_t *list = json_array();
    struct forward *forward;

    TAILQ_FOREACH (forward, &forwards, link) {
        AUTO_FREE char *text = forward_format(&forward->spec);

        json_array_append_new(list, json_string(text));
    }
    return list;
}
