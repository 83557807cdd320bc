/* Many connections against the stack's limits: the table, the pool and the rate. */
#include "netstack/tcp_connection.h"
#include "tests/net/expect.h"

#define PEERS_MAX 100

static struct peer {
    struct packet guest;
    struct server server;
    uint32_t acked, edge;
    size_t received;
} peers[PEERS_MAX];
static const uint8_t bulk[60000];

static void open_peers(size_t first, size_t end, uint32_t flags)
{
    for (size_t i = first; i < end; i++) {
        peers[i] = (struct peer){.guest = tcp_from(1 + i)};
        establish(&peers[i].guest, &peers[i].server, flags);
        peers[i].acked = peers[i].guest.seq;
        peers[i].edge = peers[i].acked + UINT16_MAX;
    }
}

/* Plays a guest that reads whatever comes. */
static void take_segments(void)
{
    for (struct packet segment; rig_take_packet(&segment);) {
        struct peer *peer = &peers[segment.destination_port - 1];

        assert_int_equal(segment.flags & ~TH_PUSH, TH_ACK);
        peer->acked = segment.ack;
        peer->edge = segment.ack + ((uint32_t)segment.window << TCP_WINDOW_SHIFT);
        peer->received += segment.size;
        peer->guest.ack += segment.size;
        if (segment.size)
            send_segment(&peer->guest, TH_ACK, NULL, 0);
    }
}

/* Sends until the window closes or `size` bytes are taken. Returns how many were. */
static size_t upload(struct peer *peer, size_t size)
{
    uint32_t start = peer->acked;

    while (peer->acked - start < size && peer->edge != peer->acked) {
        size_t left = MIN(size - (peer->acked - start), peer->edge - peer->acked);

        peer->guest.seq = peer->acked;
        send_segment(&peer->guest, TH_ACK, bulk, MIN(left, sizeof(bulk)));
        if (!rig.frames.length)
            rig_wait(NS_PER_MS);
        take_segments();
    }
    peer->guest.seq = peer->acked;
    return peer->acked - start;
}

TEST(at_the_flow_limit_new_connections_are_reset_and_old_ones_go_on)
{
    struct packet guest;
    uint32_t id = 0;

    open_peers(0, 1, 0);
    for (unsigned port = 2; port <= NET_STREAMS_MAX; port++) {
        guest = tcp_from(port);
        send_segment(&guest, TH_SYN, NULL, 0);
        id = expect_report(NET_OPEN).id;
    }
    guest = tcp_from(NET_STREAMS_MAX + 1);
    send_segment(&guest, TH_SYN, NULL, 0);
    assert_int_equal(expect_segment(&guest, TH_RST | TH_ACK).ack, guest.seq);
    assert_int_equal(counters().over_limit, 1);
    assert_int_equal(upload(peers, MIB), MIB);
    order(NET_DROP, id);
    expect_close(NET_DROPPED);
    send_segment(&guest, TH_SYN, NULL, 0);
    expect_report(NET_OPEN);
}

TEST(a_full_socket_closes_the_window_and_room_in_it_is_announced)
{
    open_peers(0, 1, 0);
    peers->server.room = MIB;

    size_t taken = upload(peers, 10 * MIB);

    assert_in_range(taken - MIB, TCP_WINDOW_MAX - TCP_WINDOW_MIN, TCP_WINDOW_MAX);
    peers->server.room = RIG_UNLIMITED;
    rig_wake(&peers->server);
    take_segments();
    assert_int_equal(peers->server.from_guest.length, taken);
    assert_int_equal(peers->edge - peers->acked, TCP_WINDOW_MAX);
    rig_wait(5 * NS_PER_S);
    assert_false(pool_can_trim(&rig.stack->pool));
}

TEST(stalled_uploads_take_half_the_pool_and_hold_up_nothing_else)
{
    struct peer *fresh = &peers[PEERS_MAX - 1];
    size_t taken[PEERS_MAX - 1];

    open_peers(0, ARRAY_SIZE(taken), 0);
    for (size_t i = 0; i < ARRAY_SIZE(taken); i++) {
        peers[i].server.room = TCP_WINDOW_MIN;
        taken[i] = upload(&peers[i], 10 * MIB);
    }
    assert_int_equal(rig.stack->pool.used, POOL_FOR_UPLOADS);

    open_peers(PEERS_MAX - 1, PEERS_MAX, NET_CHECK_NAME);
    assert_int_equal(upload(fresh, 100), 100);
    order(NET_PASS, expect_report(NET_NAME).id);
    assert_int_equal(upload(fresh, MIB), MIB);
    rig_serve(&fresh->server, bulk, sizeof(bulk));
    take_segments();
    assert_int_equal(fresh->received, sizeof(bulk));

    for (size_t i = ARRAY_SIZE(taken); i--;) {
        peers[i].server.room = RIG_UNLIMITED;
        rig_wake(&peers[i].server);
        take_segments();
        assert_int_equal(upload(&peers[i], 5000), 5000);
        assert_int_equal(peers[i].server.from_guest.length, taken[i] + 5000);
    }
}

TEST(a_guest_that_acknowledges_nothing_cannot_overdraw_the_pool)
{
    open_peers(0, PEERS_MAX, 0);
    for (size_t i = 0; i < PEERS_MAX; i++) {
        memset(buffer_extend(&peers[i].server.to_guest, 2 * MIB), 0, 2 * MIB);
        rig_wake(&peers[i].server);
        buffer_free(&rig.frames);
        buffer_free(&peers[i].server.to_guest);
    }
    assert_int_equal(rig.stack->pool.used, POOL_CHUNKS);

    struct peer *last = &peers[PEERS_MAX - 1];

    rig_serve(&last->server, TEXT("waits"));
    expect_silence();
    send_segment(&peers->guest, TH_RST, NULL, 0);
    rig_wait(RATE_STEP_NS);
    assert_int_equal(expect_segment(&last->guest, TH_ACK).size, 5);
}

TEST(the_rate_is_shared_fairly_in_each_direction_and_can_be_lifted)
{
    const size_t count = 4, rate = 400000, seconds = 5;
    size_t sent = 0, received = 0;

    open_peers(0, count, 0);
    rig_order((struct net_order){.kind = NET_SET_RATE, .rate = rate}, NULL, 0);
    while (rig.now < seconds * NS_PER_S) {
        for (size_t i = 0; i < count; i++) {
            upload(&peers[i], 50000);
            if (peers[i].server.to_guest.length < sizeof(bulk))
                rig_serve(&peers[i].server, bulk, sizeof(bulk));
        }
        rig_wait(3 * NS_PER_MS);
        take_segments();
    }
    for (size_t i = 0; i < count; i++) {
        sent += peers[i].server.from_guest.length;
        received += peers[i].received;
        assert_true(peers[i].server.from_guest.length > rate * seconds / count * 9 / 10);
        assert_true(peers[i].received > rate * seconds / count * 9 / 10);
    }
    assert_in_range(sent, rate * seconds, rate * seconds + rate / 8);
    assert_in_range(received, rate * seconds, rate * seconds + rate / 8);

    rig_order((struct net_order){.kind = NET_SET_RATE}, NULL, 0);
    rig_wait(RATE_STEP_NS);
    take_segments();
    assert_int_equal(upload(peers, 10 * MIB), 10 * MIB);
    assert_int_equal(peers->server.to_guest.length, 0);
}

static int stop(void **state)
{
    stop_rig(state);
    for (size_t i = 0; i < PEERS_MAX; i++)
        server_free(&peers[i].server);
    return 0;
}

int main(void)
{
    return unit_run(start_rig, stop);
}
