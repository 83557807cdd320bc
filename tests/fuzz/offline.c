#include "tests/fuzz/offline.h"

#include <netinet/in.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/events.h"
#include "proto/net.h"

#define PENDING_MAX 4096 /* more than an input has steps */

struct pending {
    unsigned count;
    void *items[PENDING_MAX];
};

static struct pending dials, lookups;

static void add(struct pending *pending, void *item)
{
    assert(pending->count < PENDING_MAX);
    pending->items[pending->count++] = item;
}

static void cancel(struct pending *pending, const void *item)
{
    for (unsigned i = pending->count; i--;)
        if (pending->items[i] == item)
            pending->items[i] = pending->items[--pending->count];
}

__attribute__((weak)) void offline_dialled(const struct remote *remote)
{
    (void)remote;
}

__attribute__((weak)) void offline_asked(const char *name)
{
    (void)name;
}

void dial_start(struct dial *dial, const struct remote *remote, const struct upstream *proxy)
{
    assert(!proxy);
    offline_dialled(remote);
    add(&dials, dial);
}

void dial_cancel(struct dial *dial)
{
    cancel(&dials, dial);
}

void socket_sever(int socket)
{
    shutdown(socket, SHUT_RDWR);
}

void resolver_ask(struct resolver *resolver, struct lookup *lookup, const char *name, uint16_t type)
{
    (void)resolver;
    (void)type;
    offline_asked(name);
    lookup->query = (struct query *)lookup; /* its owner only tests it */
    add(&lookups, lookup);
}

void resolver_cancel(struct lookup *lookup)
{
    lookup->query = NULL;
    cancel(&lookups, lookup);
}

/* The server sends the step's bytes, and closes. */
static void finish_dial(bool connects, const struct input *step)
{
    struct dial *dial = dials.items[--dials.count];
    int ends[2];

    if (!connects)
        return dial->done(dial, -1, &(struct error){.text = "refused"});
    fuzz_socket_pair(SOCK_STREAM, ends);
    require(write(ends[1], step->at, step->left) >= 0);
    dial->done(dial, ends[0], NULL);
    offline_turn();
    close(ends[1]);
}

static void finish_lookup(struct input *step)
{
    static const uint32_t addresses[] = {
        OFFLINE_PUBLIC + 1, OFFLINE_PUBLIC + 2, INADDR_LOOPBACK, NET_GATEWAY_ADDRESS,
        0x0a000001,         0xa9fe0001,         0xc6130001,      0xe0000001,
    };
    struct lookup *lookup = lookups.items[--lookups.count];
    struct answer answer = {.ipv6_only = step->left > LOOKUP_ADDRESSES_MAX};

    while (step->left && !answer.ipv6_only)
        answer.addresses[answer.count++] = addresses[input_number(step, 1) % ARRAY_SIZE(addresses)];
    lookup->query = NULL;
    lookup->answered(lookup, &answer);
}

/* An address of 0 stands for the first in the latest answer, which may be a stand-in. */
static void report(struct input *step, int device)
{
    static uint32_t learned;
    struct {
        struct net_order order;
        uint32_t addresses[LOOKUP_ADDRESSES_MAX];
    } packet;
    struct net_report report;

    for (ssize_t size; (size = recv(device, &packet, sizeof(packet), 0)) > 0;)
        if (packet.order.kind == NET_ADDRESSES && size > (ssize_t)sizeof(packet.order))
            learned = *packet.addresses;
    input_fill(step, &report, sizeof(report));
    if (report.kind == NET_OPEN && !report.open.address)
        report.open.address = learned;
    require(send(device, &report, sizeof(report), 0) > 0);
}

void offline_step(char letter, struct input *step, int device)
{
    if ((letter == 'd' || letter == 'D') && dials.count)
        finish_dial(letter == 'd', step);
    else if (letter == 'a' && lookups.count)
        finish_lookup(step);
    else if (letter == 'n')
        report(step, device);
    else if (letter == 0) /* the end */
        for (struct input none = {0}; lookups.count || dials.count;)
            lookups.count ? finish_lookup(&none) : finish_dial(false, &none);
}

static void nothing(struct event_timer *timer)
{
    (void)timer;
}

void offline_turn(void)
{
    static struct event_timer at_once = {.expired = nothing};

    events_start_timer(&at_once, 0);
    events_turn();
}

void socket_keep_alive(int socket, uint32_t idle_seconds)
{
    (void)socket, (void)idle_seconds;
}
