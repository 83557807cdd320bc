/* The TCP/IP stack: any frames, and TCP segments near to what each connection expects. */
#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "tests/fuzz/fuzz.h"
#include "tests/net/rig.h"

#define PEERS 4
#define SERVERS_MAX 32
#define FIRST_PORT 4000

static const uint8_t filler[60000];
static struct packet peers[PEERS]; /* the next segment of each, by what the stack last sent it */
static struct server servers[SERVERS_MAX];
static unsigned server_count;
static uint32_t flow_id, question_id;
static bool is_stream[1 << NET_SLOT_BITS];

static void listen_to_stack(void)
{
    struct net_report report;

    for (const struct frame *frame; (frame = rig_take_frame());) {
        struct packet packet = {0};
        if (get16(frame->bytes + 12) == 0x0800)
            packet = packet_read(frame->bytes, frame->size);
        if (packet.protocol != IPPROTO_TCP || !(packet.flags & TH_ACK))
            continue;
        struct packet *peer = &peers[packet.destination_port % PEERS];
        peer->seq = packet.ack;
        peer->ack = packet.seq + packet.size + !!(packet.flags & (TH_SYN | TH_FIN));
    }
    while (rig_take_report(&report)) {
        if (report.kind == NET_OPEN)
            is_stream[NET_SLOT(report.id)] = report.open.protocol == IPPROTO_TCP;
        if (report.kind != NET_CLOSE)
            *(report.kind == NET_QUESTION ? &question_id : &flow_id) = report.id;
    }
}

/* The checksums are made right, or left to the device as a guest may. */
static void send_frame(struct input step)
{
    static struct frame frame;

    frame.size = MIN(step.left, sizeof(frame.bytes));
    memcpy(frame.bytes, step.at, frame.size);
    if (frame.size >= PAYLOAD_AT && get16(frame.bytes + 12) == 0x0800)
        packet_seal(&frame);
    AUTO_FREE void *exact = input_copy((struct input){frame.bytes, frame.size});
    netstack_input(rig.stack, (struct slice){&(struct iovec){exact, frame.size}, 0, frame.size},
                   true, rig.now);
    rig_run();
}

/* The payload is the rest of the step, or else a number of zeros. The last peer talks to DNS. */
static void send_segment(struct input step)
{
    unsigned index = input_number(&step, 1) % PEERS;
    struct packet segment = peers[index];
    uint8_t options[40];

    segment.protocol = IPPROTO_TCP;
    segment.has_ports = true;
    segment.source_port = FIRST_PORT + index;
    segment.destination = index == PEERS - 1 ? NET_GATEWAY_ADDRESS : SERVER;
    segment.destination_port = index == PEERS - 1 ? 53 : 443;
    segment.flags = input_number(&step, 1);
    segment.seq += input_number(&step, 4);
    segment.ack += input_number(&step, 4);
    segment.window = input_number(&step, 2);
    size_t zeros = input_number(&step, 2) % sizeof(filler);
    segment.options = options;
    segment.options_size = input_number(&step, 1) % 11 * 4;
    input_fill(&step, options, segment.options_size);
    segment.data = step.left ? step.at : filler;
    segment.size = step.left ? MIN(step.left, sizeof(filler)) : zeros;
    peers[index].seq += segment.size + !!(segment.flags & (TH_SYN | TH_FIN));
    rig_send(segment);
}

static void send_ping(struct input step)
{
    uint32_t destination = input_number(&step, 4);
    AUTO_FREE uint8_t *message = input_copy(step);

    if (step.left < 4 || step.left > sizeof(filler))
        return;
    put16(message + 2, 0);
    put16(message + 2, packet_checksum(message, step.left, 0));
    rig_send((struct packet){
        .destination = destination, .protocol = IPPROTO_ICMP, .data = message, .size = step.left});
}

static void give_order(struct input step)
{
    struct net_order order;

    input_fill(&step, &order, sizeof(order));
    order.id ^= order.kind == NET_ADDRESSES || order.kind == NET_RECORDS ? question_id : flow_id;
    AUTO_FREE void *payload = input_copy(step);
    if (order.kind != NET_CONNECTED)
        rig_order(order, payload, step.left);
    else if (server_count < SERVERS_MAX)
        rig_connect(&servers[server_count++], order.id, order.flags);
}

static void change_server(struct input step)
{
    static const int errors[] = {0, 0, ECONNRESET, ECONNREFUSED};
    struct server *server = &servers[input_number(&step, 1) % server_count];
    uint8_t bits = input_number(&step, 1);

    /* Any other socket would be sending empty datagrams for ever. */
    server->ends = bits & 1 && is_stream[NET_SLOT(server->id)];
    server->read_error = errors[bits >> 1 & 3];
    server->write_error = errors[bits >> 3 & 3];
    server->room = input_number(&step, 2);
    for (size_t zeros = input_number(&step, 2) % sizeof(filler), i = 0; i <= bits >> 6; i++)
        buffer_append(&server->to_guest, filler, zeros);
    rig_serve(server, step.at, step.left);
}

void fuzz_one(struct input *script)
{
    bool offloads = input_number(script, 1) & 1;
    struct input step;

    rig_start(UINT32_MAX - 1000, offloads ? NET_MTU : 1500, offloads); /* numbers soon wrap */
    memset(peers, 0, sizeof(peers));
    flow_id = question_id = 0;
    for (char letter; (letter = input_step(script, &step)); listen_to_stack()) {
        if (letter == 'f')
            send_frame(step);
        else if (letter == 't')
            send_segment(step);
        else if (letter == 'p')
            send_ping(step);
        else if (letter == 'o')
            give_order(step);
        else if (letter == 's' && server_count)
            change_server(step);
        else if (letter == 'w')
            rig_wait(NS_PER_MS << input_number(&step, 1) % 18);
        else if (letter == 'r')
            rig.room = step.left ? input_number(&step, 1) : RIG_UNLIMITED;
    }
    rig_stop();
    while (server_count) {
        struct server *server = &servers[--server_count];
        assert(server->closed);
        server_free(server);
    }
}
