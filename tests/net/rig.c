#include "tests/net/rig.h"

#include <assert.h>
#include <errno.h>
#include <string.h>

#define RUNS_MAX 100000 /* at one time: more is a livelock */

struct rig rig;

struct frame_note {
    uint32_t size;
    uint16_t segment_size;
};

static bool transmit(struct netstack_host *host, const struct netstack_frame *frame)
{
    const struct netstack_offload *offload = &frame->offload;
    struct slice head = frame->head, body = frame->body;
    struct frame_note note = {head.size + body.size, offload->segment_size};

    (void)host;
    if (rig.room == 0)
        return false;
    rig.room -= rig.room != RIG_UNLIMITED;
    buffer_append(&rig.frames, &note, sizeof(note));

    uint8_t *bytes = (uint8_t *)buffer_extend(&rig.frames, note.size);

    slice_take(&body, bytes + head.size, body.size);
    slice_take(&head, bytes, head.size);
    assert(rig.link.partial_checksums || !offload->checksum_start);
    assert(rig.link.large_segments || !offload->segment_size);
    assert((offload->segment_size ? offload->header_size + offload->segment_size : note.size) <=
           IP_AT + (size_t)rig.link.mtu);
    if (offload->checksum_start)
        put16(bytes + offload->checksum_start + offload->checksum_offset,
              packet_checksum(bytes + offload->checksum_start, note.size - offload->checksum_start,
                              0));
    if (get16(bytes + 12) != 0x0806)
        packet_read(bytes, note.size);
    return true;
}

static void report(struct netstack_host *host, const struct net_report *report)
{
    size_t length = strnlen(report->name, sizeof(report->name));

    (void)host;
    assert(length < sizeof(report->name));
    assert(strspn(report->name, "abcdefghijklmnopqrstuvwxyz0123456789-_.") == length);
    if (report->kind == NET_COUNTERS) {
        rig.counters = report->counters;
        return;
    }
    if (report->kind == NET_QUESTION) {
        assert(NET_SLOT(report->id) < NET_QUESTIONS_MAX && length > 0);
    } else {
        assert(NET_SLOT(report->id) < NET_FLOWS_MAX);
        assert(rig.open[NET_SLOT(report->id)] == (report->kind == NET_OPEN ? 0 : ~report->id));
        rig.open[NET_SLOT(report->id)] = report->kind == NET_CLOSE ? 0 : ~report->id;
    }
    buffer_append(&rig.reports, report, sizeof(*report));
}

void rig_start(uint64_t seed, uint16_t mtu, bool offloads)
{
    memset(&rig, 0, sizeof(rig));
    rig.host = (struct netstack_host){transmit, report};
    rig.link = (struct netstack_link){mtu, offloads, offloads};
    rig.room = RIG_UNLIMITED;
    rig.stack = netstack_create(&rig.host, seed);
    netstack_set_link(rig.stack, &rig.link);
}

void rig_stop(void)
{
    netstack_destroy(rig.stack);
    buffer_free(&rig.frames);
    buffer_free(&rig.reports);
}

void rig_run(void)
{
    for (unsigned runs = 0; (rig.due = netstack_run(rig.stack, rig.now)) <= rig.now; runs++)
        assert(runs < RUNS_MAX);
}

void rig_wait(uint64_t duration)
{
    uint64_t end = rig.now + duration;

    for (rig_run(); rig.now < end; rig_run())
        rig.now = MIN(rig.due, end);
}

/* In a block of its exact size, for ASan, and in pieces cut at odd places. */
void rig_input(const struct frame *frame)
{
    AUTO_FREE uint8_t *copy = must_realloc(NULL, frame->size + !frame->size);
    size_t first = MIN(frame->size, 17), second = (frame->size - first) / 3;
    struct iovec pieces[] = {{copy, first},
                             {copy + first, second},
                             {copy + first + second, frame->size - first - second}};

    memcpy(copy, frame->bytes, frame->size);
    netstack_input(rig.stack, (struct slice){pieces, 0, frame->size}, false, rig.now);
    rig_run();
}

void rig_send(struct packet packet)
{
    rig_input(packet_build(packet));
}

void rig_order(struct net_order order, const void *payload, size_t size)
{
    netstack_order(rig.stack, &order, payload, size, rig.now);
    rig_run();
}

static struct server *open_server(struct endpoint *endpoint)
{
    struct server *server = container_of(endpoint, struct server, endpoint);

    assert(!server->closed);
    return server;
}

static ssize_t server_read(struct endpoint *endpoint, const struct iovec *iov, unsigned count)
{
    struct server *server = open_server(endpoint);
    size_t total = 0;

    assert(count > 0);
    if (server->to_guest.length == 0)
        return server->read_error ? -server->read_error : server->ends ? 0 : -EAGAIN;
    for (unsigned i = 0; i < count && server->to_guest.length; i++) {
        size_t size = MIN(iov[i].iov_len, server->to_guest.length);

        memcpy(iov[i].iov_base, buffer_bytes(&server->to_guest), size);
        buffer_drop(&server->to_guest, size);
        total += size;
    }
    return (ssize_t)total;
}

static ssize_t server_write(struct endpoint *endpoint, const struct iovec *iov, unsigned count)
{
    struct server *server = open_server(endpoint);
    size_t total = 0;

    assert(!server->shut_down);
    if (server->write_error || server->room == 0)
        return server->write_error ? -server->write_error : -EAGAIN;
    for (unsigned i = 0; i < count && total < server->room; i++) {
        size_t size = MIN(iov[i].iov_len, server->room - total);

        buffer_append(&server->from_guest, iov[i].iov_base, size);
        total += size;
    }
    if (server->room != RIG_UNLIMITED)
        server->room -= total;
    server->writes++;
    return (ssize_t)total;
}

static void server_shutdown(struct endpoint *endpoint)
{
    open_server(endpoint)->shut_down = true;
}

static void server_close(struct endpoint *endpoint)
{
    open_server(endpoint)->closed = true;
}

void rig_connect(struct server *server, uint32_t id, uint32_t flags)
{
    static const struct endpoint_ops ops = {server_read, server_write, server_shutdown,
                                            server_close};

    *server = (struct server){.endpoint.ops = &ops, .id = id, .room = RIG_UNLIMITED};
    netstack_connect(rig.stack,
                     &(struct net_order){.kind = NET_CONNECTED, .id = id, .flags = flags},
                     &server->endpoint, rig.now);
    rig_run();
}

void rig_wake(const struct server *server)
{
    netstack_wake(rig.stack, server->id, ENDPOINT_READABLE | ENDPOINT_WRITABLE);
    rig_run();
}

void rig_serve(struct server *server, const void *bytes, size_t size)
{
    buffer_append(&server->to_guest, bytes, size);
    rig_wake(server);
}

static bool take(struct buffer *queue, void *item, size_t size)
{
    if (queue->length == 0)
        return false;
    memcpy(item, buffer_bytes(queue), size);
    buffer_drop(queue, size);
    return true;
}

const struct frame *rig_take_frame(void)
{
    static struct frame frame;
    struct frame_note note;

    if (!take(&rig.frames, &note, sizeof(note)))
        return NULL;
    frame.size = note.size;
    rig.segment_size = note.segment_size;
    take(&rig.frames, frame.bytes, frame.size);
    return &frame;
}

bool rig_take_packet(struct packet *packet)
{
    const struct frame *frame = rig_take_frame();

    if (frame)
        *packet = packet_read(frame->bytes, frame->size);
    return frame != NULL;
}

bool rig_take_report(struct net_report *report)
{
    return take(&rig.reports, report, sizeof(*report));
}

void server_free(struct server *server)
{
    buffer_free(&server->to_guest);
    buffer_free(&server->from_guest);
}
