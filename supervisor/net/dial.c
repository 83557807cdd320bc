/* Connects, and speaks CONNECT (RFC 9110, 9.3.6) to the host's proxy. */
#include "supervisor/net/dial.h"

#include <arpa/nameser.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

#include "base/fd.h"

#define KEEP_ALIVE_IDLE_MAX_S 32767  /* the most that Linux takes */
#define KEEP_ALIVE_INTERVAL_MAX_S 75 /* its default */

struct attempt {
    struct dial *dial;
    struct event_watch watch;
    struct event_timer timeout;
    int socket;
    uint8_t protocol;
    uint16_t port;
    uint32_t addresses[LOOKUP_ADDRESSES_MAX];
    unsigned address_count, tried;
    bool may_try_ipv6_loopback;
    /* With a proxy: */
    struct lookup lookup;
    char *request;
    struct buffer reply;
};

static void close_socket(struct attempt *attempt)
{
    events_unwatch(&attempt->watch);
    fd_close(&attempt->socket);
}

void dial_cancel(struct dial *dial)
{
    struct attempt *attempt = dial->attempt;

    if (!attempt)
        return;
    close_socket(attempt);
    events_stop_timer(&attempt->timeout);
    resolver_cancel(&attempt->lookup);
    buffer_free(&attempt->reply);
    free(attempt->request);
    free(attempt);
    dial->attempt = NULL;
}

/* Hands over the socket, or the error if there is one. */
static void finish(struct attempt *attempt, const struct error *err)
{
    struct dial *dial = attempt->dial;
    int socket = err ? -1 : fd_take(&attempt->socket);

    dial_cancel(dial);
    dial->done(dial, socket, err);
}

static void fail(struct attempt *attempt, int code)
{
    struct error err;

    error_code(&err, code, "cannot connect%s", attempt->request ? " through the host's proxy" : "");
    finish(attempt, &err);
}

static void timed_out(struct event_timer *timer)
{
    fail(container_of(timer, struct attempt, timeout), ETIMEDOUT);
}

static void wait_for(struct attempt *attempt, unsigned events,
                     void (*ready)(struct event_watch *, unsigned))
{
    attempt->watch.ready = ready;
    events_watch(&attempt->watch, attempt->socket, events);
    if (!attempt->timeout.deadline)
        events_start_timer(&attempt->timeout, DIAL_TIMEOUT_MS);
}

static void read_status(struct attempt *attempt)
{
    const char *reply = buffer_bytes(&attempt->reply); /* it ends in an empty line */
    bool is_http = !strncmp(reply, "HTTP/1.", 7);
    long status = is_http ? strtol(reply + strcspn(reply, " \r"), NULL, 10) : 0;
    struct error err;

    error_set(&err, "the host's proxy refused the tunnel, with status %ld", status);
    finish(attempt, status / 100 == 2 ? NULL : &err);
}

/* Takes the reply's head and not a byte more: what follows is the server's. */
static void reply_ready(struct event_watch *watch, unsigned events)
{
    struct attempt *attempt = container_of(watch, struct attempt, watch);
    struct buffer *reply = &attempt->reply;
    size_t room = DIAL_PROXY_REPLY_MAX - reply->length;
    char *fresh = buffer_reserve(reply, room + 1);
    ssize_t got = recv(attempt->socket, fresh, room, MSG_PEEK);

    (void)events;
    if (got < 0 && errno == EAGAIN)
        return;
    if (got <= 0) {
        fail(attempt, got < 0 ? errno : EPROTO);
        return;
    }
    fresh[got] = '\0';
    const char *end = memmem(buffer_bytes(reply), reply->length + (size_t)got, "\r\n\r\n", 4);
    size_t wanted = end ? (size_t)(end + 4 - fresh) : (size_t)got;

    reply->length += wanted;
    if (read(attempt->socket, fresh, wanted) != (ssize_t)wanted)
        fail(attempt, EPROTO);
    else if (end)
        read_status(attempt);
}

static void connected(struct attempt *attempt)
{
    if (!attempt->request)
        finish(attempt, NULL);
    else if (fd_send(attempt->socket, attempt->request, strlen(attempt->request), NULL, 0, 0) < 0)
        fail(attempt, errno);
    else
        wait_for(attempt, EPOLLIN, reply_ready);
}

static void try_next_address(struct attempt *attempt, int last_error);

static void connect_ready(struct event_watch *watch, unsigned events)
{
    struct attempt *attempt = container_of(watch, struct attempt, watch);
    int code = 0;

    (void)events;
    getsockopt(attempt->socket, SOL_SOCKET, SO_ERROR, &code, &(socklen_t){sizeof(code)});
    if (code)
        try_next_address(attempt, code);
    else
        connected(attempt);
}

/* Returns 0 if the attempt has moved on, or an errno. */
static int try_address(struct attempt *attempt, const struct sockaddr *address, socklen_t size)
{
    bool stream = attempt->protocol == RULE_TCP;
    struct sockaddr_in6 peer;

    close_socket(attempt);
    attempt->socket = socket(address->sa_family,
                             (stream ? SOCK_STREAM : SOCK_DGRAM) | SOCK_NONBLOCK | SOCK_CLOEXEC,
                             attempt->protocol == RULE_PING ? IPPROTO_ICMP : 0);
    if (attempt->socket < 0 ||
        (stream && setsockopt(attempt->socket, SOL_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) < 0) ||
        (connect(attempt->socket, address, size) < 0 && errno != EINPROGRESS))
        return errno;
    /* A server on this machine has answered by now, which saves a turn of the loop. */
    if (!stream || getpeername(attempt->socket, &peer, &(socklen_t){sizeof(peer)}) == 0)
        connected(attempt);
    else
        wait_for(attempt, EPOLLOUT, connect_ready);
    return 0;
}

static void try_next_address(struct attempt *attempt, int last_error)
{
    struct sockaddr_in ipv4 = {.sin_family = AF_INET, .sin_port = htons(attempt->port)};
    struct sockaddr_in6 ipv6 = {AF_INET6, ipv4.sin_port, .sin6_addr = IN6ADDR_LOOPBACK_INIT};

    while (attempt->tried < attempt->address_count) {
        ipv4.sin_addr.s_addr = htonl(attempt->addresses[attempt->tried++]);
        if (!(last_error = try_address(attempt, (struct sockaddr *)&ipv4, sizeof(ipv4))))
            return;
    }
    /* A server that was told to listen on "localhost" may have taken ::1 alone. */
    if (attempt->may_try_ipv6_loopback) {
        attempt->may_try_ipv6_loopback = false;
        if (!try_address(attempt, (struct sockaddr *)&ipv6, sizeof(ipv6)))
            return;
    }
    fail(attempt, last_error);
}

static void proxy_resolved(struct lookup *lookup, const struct answer *answer)
{
    struct attempt *attempt = container_of(lookup, struct attempt, lookup);

    memcpy(attempt->addresses, answer->addresses, sizeof(attempt->addresses));
    attempt->address_count = answer->count;
    try_next_address(attempt, EHOSTUNREACH);
}

void dial_start(struct dial *dial, const struct remote *remote, const struct upstream *proxy)
{
    struct attempt *attempt = dial->attempt = must_alloc(sizeof(*attempt));
    char address[ADDRESS_TEXT_SIZE];

    attempt->dial = dial;
    attempt->socket = -1;
    attempt->timeout.expired = timed_out;
    attempt->lookup.answered = proxy_resolved;
    attempt->protocol = remote->protocol;
    attempt->port = proxy ? proxy->server.first_port : remote->port;
    attempt->addresses[0] = proxy ? proxy->server.address : remote->address;
    attempt->address_count = 1;
    attempt->may_try_ipv6_loopback =
        attempt->addresses[0] == INADDR_LOOPBACK && remote->protocol == RULE_TCP;
    if (proxy) {
        const char *host = remote->name ?: address_format(remote->address, address);

        attempt->request = must_format("CONNECT %s:%u HTTP/1.1\r\nHost: %s:%u\r\n%s\r\n", host,
                                       remote->port, host, remote->port, proxy->authorization);
    }
    if (proxy && proxy->server.target == RULE_NAME)
        resolver_ask(dial->resolver, &attempt->lookup, proxy->server.name, ns_t_a);
    else
        try_next_address(attempt, 0);
}

void socket_keep_alive(int socket, uint32_t idle_seconds)
{
    int idle = (int)MIN(MAX(idle_seconds, 1U), KEEP_ALIVE_IDLE_MAX_S);
    int interval = MIN(idle, KEEP_ALIVE_INTERVAL_MAX_S);

    /* The idle time goes last: that counts the silence so far, and so probes at once. */
    setsockopt(socket, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
    setsockopt(socket, SOL_TCP, TCP_KEEPINTVL, &interval, sizeof(interval));
    setsockopt(socket, SOL_TCP, TCP_KEEPIDLE, &idle, sizeof(idle));
}

void socket_sever(int socket)
{
    int protocol = 0;

    getsockopt(socket, SOL_SOCKET, SO_PROTOCOL, &protocol, &(socklen_t){sizeof(protocol)});
    if (protocol != IPPROTO_TCP ||
        connect(socket, &(struct sockaddr){.sa_family = AF_UNSPEC}, sizeof(struct sockaddr)) < 0)
        shutdown(socket, SHUT_RDWR);
}
