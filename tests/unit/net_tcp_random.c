/*
 * Seeded properties of TCP. A small guest of its own talks to the stack over a link that loses,
 * delays and duplicates, while both applications stall at random. Whatever happens, both streams
 * arrive whole and in order, no window is overrun, and the flow ends cleanly and leaves nothing.
 * Each byte is a hash of its place, so one that is lost, doubled or moved is seen.
 */
#include "tests/net/expect.h"

#define STREAM_MAX 200000
#define IN_TRANSIT_MAX 512
#define STEP_NS (5 * NS_PER_MS)
#define STEPS_MAX 2000000
#define GUEST_TIMEOUT_NS (100 * NS_PER_MS)
#define SEEDS 60

struct link_faults {
    unsigned loss, delay, duplication; /* in percent */
    bool wraps;
};

static struct trial {
    struct link_faults faults;
    unsigned short random[3];
    unsigned seed, mss, shift, stack_shift;
    size_t up_size, down_size, served;
    uint8_t up[STREAM_MAX], down[STREAM_MAX];
    struct server server;
    bool connected, closed;
    struct transit {
        uint64_t due;
        bool to_guest;
        size_t size;
        uint8_t *bytes;
    } transit[IN_TRANSIT_MAX];
    size_t transit_count;
    /* The guest. Places count from the first byte of data; the FIN has the place after the last. */
    bool open;
    uint32_t first_seq, stack_first_seq;
    size_t acked, sent, stack_edge;
    size_t received, consumed, capacity, edge;
    bool arrived[STREAM_MAX + 1];
    uint64_t heard_at;
} trial;

#define expect(condition)                                                                          \
    do {                                                                                           \
        if (!(condition))                                                                          \
            fail_msg("seed %u: not %s", trial.seed, #condition);                                   \
    } while (0)

static size_t below(size_t bound)
{
    return nrand48(trial.random) % bound;
}

static bool chance(unsigned percent)
{
    return below(100) < percent;
}

static void launch(const struct frame *frame, bool to_guest)
{
    for (int copies = 1 + chance(trial.faults.duplication); copies--;) {
        if (chance(trial.faults.loss) || trial.transit_count == IN_TRANSIT_MAX)
            continue;
        trial.transit[trial.transit_count++] = (struct transit){
            .due = rig.now + (chance(trial.faults.delay) ? below(20 * STEP_NS) : 0),
            .to_guest = to_guest,
            .size = frame->size,
            .bytes = memcpy(must_realloc(NULL, frame->size), frame->bytes, frame->size),
        };
    }
}

static void guest_send(uint8_t flags, size_t place, size_t size)
{
    const uint8_t options[] = {2, 4, trial.mss >> 8, trial.mss, 1, 3, 3, trial.shift};
    struct packet segment = tcp_from(4000);
    size_t room = trial.capacity - (MIN(trial.received, trial.down_size) - trial.consumed);

    segment.flags = flags;
    segment.seq = trial.first_seq + place;
    segment.ack = trial.stack_first_seq + trial.received;
    segment.window = MIN(room >> trial.shift, UINT16_MAX);
    segment.data = size ? trial.up + place : NULL;
    segment.size = size;
    if (flags & TH_SYN) {
        segment.options = options;
        segment.options_size = trial.shift ? 8 : 4;
    }
    trial.edge = MAX(trial.edge, trial.received + ((size_t)segment.window << trial.shift));
    launch(packet_build(segment), false);
}

static void guest_ack(void)
{
    guest_send(TH_ACK, trial.acked, 0);
}

static void guest_take_data(const struct packet *segment, size_t place)
{
    bool fin = segment->flags & TH_FIN;

    expect(place + segment->size + fin <= trial.edge);
    expect(place + segment->size <= trial.down_size);
    expect(!fin || place + segment->size == trial.down_size);
    expect(memcmp(segment->data, trial.down + place, segment->size) == 0);
    memset(trial.arrived + place, true, segment->size + fin);
    while (trial.received <= trial.down_size && trial.arrived[trial.received])
        trial.received++;
}

static void guest_receive(const struct packet *segment)
{
    expect(!(segment->flags & TH_RST));
    if (segment->flags & TH_SYN) {
        expect(segment->ack == trial.first_seq && segment->options_size == (trial.shift ? 8 : 4));
        trial.stack_shift = trial.shift ? segment->options[7] : 0;
        trial.stack_first_seq = segment->seq + 1;
        trial.stack_edge = MAX(trial.stack_edge, segment->window);
        trial.open = true;
        guest_ack();
        return;
    }

    size_t acked = segment->ack - trial.first_seq;
    int32_t place = (int32_t)(segment->seq - trial.stack_first_seq);
    bool has_length = segment->size || segment->flags & TH_FIN;

    expect(trial.open && acked <= trial.up_size + 1);
    if (acked > trial.acked)
        trial.heard_at = rig.now;
    trial.acked = MAX(trial.acked, acked);
    trial.sent = MAX(trial.sent, acked);
    trial.stack_edge =
        MAX(trial.stack_edge, acked + ((size_t)segment->window << trial.stack_shift));
    if (has_length)
        guest_take_data(segment, place);
    if (has_length || place == (int32_t)trial.received - 1)
        guest_ack();
}

/* Go-back-N, cut anew each time, so that retransmissions overlap what came before. */
static void guest_transmit(void)
{
    bool timed_out = rig.now - trial.heard_at >= GUEST_TIMEOUT_NS;

    if (timed_out) {
        trial.heard_at = rig.now;
        trial.sent = trial.acked;
    }
    if (timed_out && !trial.open)
        guest_send(TH_SYN, SIZE_MAX, 0);
    else if (timed_out && trial.acked < trial.up_size && trial.acked == trial.stack_edge)
        guest_send(TH_ACK, trial.acked - 1, 0);

    for (int burst = 0; burst < 8 && trial.open && trial.sent <= trial.up_size; burst++) {
        size_t end = MIN(trial.up_size, MAX(trial.stack_edge, trial.sent));
        size_t wanted = 1 + below(chance(20) ? 60000 : 3000), size = MIN(end - trial.sent, wanted);
        bool fin = trial.sent + size == trial.up_size && (size == 0 || chance(50));

        if (size == 0 && !fin)
            break;
        guest_send(TH_ACK | (fin ? TH_FIN : 0), trial.sent, size);
        trial.sent += size + fin;
    }
}

static void run_applications(void)
{
    struct server *server = &trial.server;
    size_t unread = MIN(trial.received, trial.down_size) - trial.consumed;

    if (unread && chance(30)) {
        trial.consumed += chance(50) ? unread : 1 + below(unread);
        guest_ack();
    }
    if (!trial.connected || !chance(20))
        return;

    size_t wanted = below(40000), size = MIN(trial.down_size - trial.served, wanted);

    server->room = chance(50) ? 0 : below(100000);
    server->ends = trial.served + size == trial.down_size;
    rig_serve(server, trial.down + trial.served, size);
    trial.served += size;
}

static void run_link(void)
{
    static struct frame frame;
    static struct transit due[IN_TRANSIT_MAX];
    size_t due_count = 0, kept = 0;

    for (const struct frame *sent; (sent = rig_take_frame());)
        launch(sent, true);
    for (size_t i = 0; i < trial.transit_count; i++)
        *(trial.transit[i].due <= rig.now ? &due[due_count++] : &trial.transit[kept++]) =
            trial.transit[i];
    trial.transit_count = kept;
    for (size_t i = 0; i < due_count; i++) {
        memcpy(frame.bytes, due[i].bytes, frame.size = due[i].size);
        free(due[i].bytes);
        if (due[i].to_guest) {
            struct packet segment = packet_read(frame.bytes, frame.size);

            guest_receive(&segment);
        } else if (!(trial.closed && frame.bytes[PAYLOAD_AT + 13] & TH_SYN)) {
            rig_input(&frame);
        }
    }
}

static void run_supervisor(void)
{
    for (struct net_report report; rig_take_report(&report);) {
        if (report.kind == NET_OPEN) {
            expect(!trial.connected);
            rig_connect(&trial.server, report.id, 0);
            trial.connected = true;
        } else if (report.kind == NET_KEEP_ALIVE) { /* a probe of a window that has just opened */
            expect(report.idle_seconds > 0);
        } else {
            expect(report.kind == NET_CLOSE && report.close.ending == NET_ENDED);
            expect(report.close.sent == trial.up_size && report.close.received == trial.down_size);
            trial.closed = true;
        }
    }
}

static void start_trial(unsigned seed, struct link_faults faults)
{
    const unsigned sizes[] = {536, 1460, 8960, 65480};

    memset(&trial, 0, sizeof(trial));
    trial.faults = faults;
    trial.seed = trial.random[2] = seed;
    trial.random[1] = 0x5eed;
    below(1);
    trial.mss = sizes[below(ARRAY_SIZE(sizes))];
    trial.shift = chance(25) ? 0 : 1 + below(9);
    trial.capacity = 2000 + below(chance(50) ? 10000 : 500000);
    trial.up_size = below(chance(10) ? 3 : STREAM_MAX);
    trial.down_size = below(chance(10) ? 3 : STREAM_MAX);
    for (uint32_t i = 0; i < STREAM_MAX; i++) {
        trial.up[i] = (i * i + i + seed) * 2654435761U >> 24;
        trial.down[i] = (i * i + i + seed) * 2246822519U >> 24;
    }
    trial.first_seq = faults.wraps ? -below(trial.up_size + 2) : below(INT32_MAX);

    /* The stack's clock moves its first number on by about this much before the SYN gets there. */
    uint32_t head_start = (GUEST_TIMEOUT_NS + STEP_NS) / 4000;
    uint32_t stack_seed =
        faults.wraps ? -below(trial.down_size + 2) - head_start : below(INT32_MAX);

    rig_start(stack_seed, chance(50) ? NET_MTU : 1500, chance(50));
}

static void run_trial(unsigned seed, struct link_faults faults)
{
    start_trial(seed, faults);
    for (unsigned steps = 0; !trial.closed || trial.acked <= trial.up_size; steps++) {
        expect(steps < STEPS_MAX);
        rig.room = chance(10) ? below(3) : RIG_UNLIMITED;
        rig_wait(STEP_NS);
        run_link();
        run_supervisor();
        run_applications();
        guest_transmit();
    }
    expect(trial.received == trial.down_size + 1 && trial.server.shut_down && trial.server.closed);
    expect(trial.server.from_guest.length == trial.up_size);
    expect(!trial.up_size ||
           memcmp(buffer_bytes(&trial.server.from_guest), trial.up, trial.up_size) == 0);
    rig.room = RIG_UNLIMITED;
    rig_wait(5 * NS_PER_S);
    expect(rig.due == NETSTACK_NEVER && rig.counters.malformed == 0);
    while (trial.transit_count)
        free(trial.transit[--trial.transit_count].bytes);
    rig_stop();
    server_free(&trial.server);
}

static unsigned seeds = SEEDS;

static void run_trials(struct link_faults faults)
{
    for (unsigned seed = 0; seed < seeds; seed++)
        run_trial(seed, faults);
}

TEST(streams_survive_stalls_alone)
{
    run_trials((struct link_faults){0});
}

TEST(streams_survive_loss)
{
    run_trials((struct link_faults){.loss = 15});
}

TEST(streams_survive_reordering)
{
    run_trials((struct link_faults){.delay = 40});
}

TEST(streams_survive_duplication)
{
    run_trials((struct link_faults){.duplication = 40});
}

TEST(streams_survive_all_of_it_while_sequence_numbers_wrap)
{
    run_trials((struct link_faults){.loss = 8, .delay = 25, .duplication = 15, .wraps = true});
}

/* An argument asks for that many seeds. */
int main(int argc, char **argv)
{
    if (argc > 1)
        seeds = strtoul(argv[1], NULL, 10);
    return unit_run(NULL, NULL);
}
