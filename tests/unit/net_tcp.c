/* One TCP connection, segment by segment. */
#include <errno.h>

#include "tests/net/expect.h"

#define TIMEOUT (250 * NS_PER_MS)

static struct packet guest;
static struct server server;
static uint8_t bulk[60000];

static void establish_with_mss_1000(void)
{
    guest.options = (const uint8_t *)"\2\4\3\xe8";
    guest.options_size = 4;
    establish(&guest, &server, 0);
}

static void acknowledge(void)
{
    send_segment(&guest, TH_ACK, NULL, 0);
}

TEST(a_syn_is_answered_only_after_the_dial)
{
    send_segment(&guest, TH_SYN, NULL, 0);
    guest.seq--;
    send_segment(&guest, TH_SYN, NULL, 0);
    rig_wait(3600 * NS_PER_S);

    struct net_report open = expect_report(NET_OPEN);

    assert_true(open.open.address == SERVER && open.open.port == 443);
    expect_silence();
    rig_connect(&server, open.id, 0);
    assert_memory_equal(expect_segment(&guest, TH_SYN | TH_ACK).options, "\2\4\xff\xc8\1\3\3\7", 8);
    rig_wait(TIMEOUT);
    expect_segment(&guest, TH_SYN | TH_ACK);
    acknowledge();
    assert_int_equal(rig.due, NETSTACK_NEVER);
}

TEST(a_refusal_is_a_reset_and_a_late_socket_is_closed)
{
    send_segment(&guest, TH_SYN, NULL, 0);

    uint32_t id = expect_report(NET_OPEN).id;

    order(NET_DROP, id);
    assert_int_equal(expect_segment(&guest, TH_RST | TH_ACK).ack, guest.seq);
    expect_close(NET_DROPPED);
    send_segment(&guest, TH_SYN, NULL, 0);
    rig_connect(&server, id, 0);
    assert_true(server.closed);
}

TEST(a_wrong_ack_of_the_syn_is_reset_and_harms_nothing)
{
    send_segment(&guest, TH_SYN, NULL, 0);
    rig_connect(&server, expect_report(NET_OPEN).id, 0);
    expect_segment(&guest, TH_SYN | TH_ACK);

    struct packet wrong = guest;

    wrong.ack++;
    send_segment(&wrong, TH_ACK, TEXT("no"));
    assert_int_equal(expect_segment(&wrong, TH_RST).seq, wrong.ack);
    send_segment(&guest, TH_ACK, TEXT("yes"));
    expect_bytes(&server.from_guest, TEXT("yes"));
}

TEST(a_segment_of_no_connection_is_reset_unless_it_is_a_reset)
{
    guest.ack = 77;
    send_segment(&guest, TH_ACK, TEXT("x"));
    assert_int_equal(expect_segment(&guest, TH_RST).seq, 77);
    send_segment(&guest, TH_FIN, TEXT("x"));
    assert_int_equal(expect_segment(&guest, TH_RST | TH_ACK).ack, guest.seq);
    send_segment(&guest, TH_RST, NULL, 0);
    expect_silence();
}

TEST(an_ack_rides_on_a_quick_reply_and_stops_waiting_for_slow_ones)
{
    establish(&guest, &server, 0);
    send_segment(&guest, TH_ACK, TEXT("ping"));
    expect_silence();
    rig_serve(&server, TEXT("pong"));
    assert_int_equal(expect_segment(&guest, TH_ACK).ack, guest.seq);
    send_segment(&guest, TH_ACK, TEXT("slow"));
    expect_silence();
    rig_wait(NS_PER_MS);
    assert_int_equal(expect_segment(&guest, TH_ACK).ack, guest.seq);
    send_segment(&guest, TH_ACK, TEXT("next"));
    assert_int_equal(expect_segment(&guest, TH_ACK).ack, guest.seq);
}

TEST(the_guest_can_close_its_side_and_go_on_reading)
{
    establish(&guest, &server, 0);
    send_segment(&guest, TH_ACK | TH_FIN, TEXT("request"));
    expect_bytes(&server.from_guest, TEXT("request"));
    assert_true(server.shut_down);
    assert_int_equal(expect_segment(&guest, TH_ACK).ack, guest.seq);
    server.ends = true;
    rig_serve(&server, TEXT("reply"));
    assert_int_equal(expect_segment(&guest, TH_ACK | TH_FIN).size, 5);
    assert_false(server.closed);
    acknowledge();

    struct net_report close = expect_report(NET_CLOSE);

    assert_true(close.close.ending == NET_ENDED && close.close.sent == 7);
    assert_true(close.close.received == 5 && server.closed);
    rig_wait(5 * NS_PER_S);
    assert_int_equal(rig.due, NETSTACK_NEVER);
}

TEST(the_server_can_close_its_side_and_the_last_ack_is_repeated)
{
    establish(&guest, &server, 0);
    server.ends = true;
    rig_wake(&server);
    expect_segment(&guest, TH_ACK | TH_FIN);
    for (int copy = 0; copy < 2; copy++) {
        struct packet last = guest;

        send_segment(&last, TH_ACK | TH_FIN, TEXT("bye"));
        assert_int_equal(expect_segment(&guest, TH_ACK).ack, last.seq);
    }
    expect_bytes(&server.from_guest, TEXT("bye"));
    expect_close(NET_ENDED);
    expect_silence();
}

TEST(held_data_goes_before_the_fin_that_it_came_with)
{
    establish(&guest, &server, 0);
    server.room = 2;
    send_segment(&guest, TH_ACK | TH_FIN, TEXT("request"));
    assert_false(server.shut_down);
    server.room = RIG_UNLIMITED;
    rig_wake(&server);
    expect_bytes(&server.from_guest, TEXT("request"));
    assert_true(server.shut_down);
}

TEST(a_servers_last_words_come_before_its_reset)
{
    establish(&guest, &server, 0);
    server.write_error = EPIPE;
    server.ends = true;
    buffer_append(&server.to_guest, TEXT("413"));
    send_segment(&guest, TH_ACK, TEXT("upload"));
    assert_int_equal(expect_segment(&guest, TH_ACK).size, 3);
    acknowledge();
    assert_int_equal(expect_segment(&guest, TH_RST | TH_ACK).seq, guest.ack);
    expect_close(NET_HOST_RESET);
}

TEST(a_failed_read_is_a_reset_and_never_a_fin)
{
    establish(&guest, &server, 0);
    server.read_error = ECONNRESET;
    rig_wake(&server);
    expect_segment(&guest, TH_RST | TH_ACK);
    expect_close(NET_HOST_RESET);
}

TEST(a_guest_that_only_writes_is_reset_when_the_server_has_gone)
{
    guest.window = 0;
    establish(&guest, &server, 0);
    rig_serve(&server, TEXT("unread"));
    server.write_error = EPIPE;
    send_segment(&guest, TH_ACK, TEXT("more"));
    expect_segment(&guest, TH_RST | TH_ACK);
}

TEST(only_an_exact_reset_ends_a_connection)
{
    establish(&guest, &server, 0);

    struct packet stray = guest;

    stray.seq += 100000;
    send_segment(&stray, TH_RST, NULL, 0);
    expect_silence();
    stray.seq = guest.seq + 1;
    send_segment(&stray, TH_RST, NULL, 0);
    expect_segment(&guest, TH_ACK);
    send_segment(&stray, TH_SYN, NULL, 0);
    expect_segment(&guest, TH_ACK);
    stray = guest;
    stray.ack++;
    send_segment(&stray, TH_ACK, TEXT("acknowledges too much"));
    assert_int_equal(expect_segment(&guest, TH_ACK).ack, guest.seq);
    send_segment(&guest, TH_RST, NULL, 0);
    expect_close(NET_GUEST_RESET);
    assert_true(server.closed && !server.shut_down && server.writes == 0);
}

TEST(a_keepalive_is_answered_and_the_first_is_reported_with_the_silence_before_it)
{
    establish(&guest, &server, 0);
    guest.seq--;
    for (int i = 0; i < 2; i++) {
        rig_wait(14900 * NS_PER_MS);
        acknowledge();
        assert_int_equal(expect_segment(&guest, TH_ACK).ack, guest.seq + 1);
        if (i == 0)
            assert_int_equal(expect_report(NET_KEEP_ALIVE).idle_seconds, 15);
        expect_silence();
    }
}

TEST(segments_after_a_gap_are_kept_and_each_draws_an_ack)
{
    establish(&guest, &server, 0);

    uint32_t start = guest.seq;
    const char *text = "abcdefghij";
    const size_t pieces[][2] = {{8, 2}, {2, 2}, {3, 3}};

    for (size_t i = 0; i < ARRAY_SIZE(pieces); i++) {
        guest.seq = start + pieces[i][0];
        send_segment(&guest, TH_ACK, (const uint8_t *)text + pieces[i][0], pieces[i][1]);
        assert_int_equal(expect_segment(&guest, TH_ACK).ack, start);
    }
    guest.seq = start;
    send_segment(&guest, TH_ACK, TEXT("ab"));
    assert_int_equal(expect_segment(&guest, TH_ACK).ack, start + 6);
    send_segment(&guest, TH_ACK, TEXT("XXXXgh"));
    assert_int_equal(expect_segment(&guest, TH_ACK).ack, start + 10);
    expect_bytes(&server.from_guest, text, 10);
}

TEST(large_segments_are_left_for_the_guest_to_cut)
{
    establish_with_mss_1000();
    rig_serve(&server, bulk, sizeof(bulk));
    assert_int_equal(expect_segment(&guest, TH_ACK).size, sizeof(bulk));
    assert_int_equal(rig.segment_size, 1000);
}

TEST(retransmissions_back_off_until_a_silent_guest_is_given_up)
{
    establish(&guest, &server, 0);
    rig_serve(&server, TEXT("hello"));

    uint32_t seq = expect_segment(&guest, TH_ACK).seq;

    for (int i = 0; i < 15; i++) {
        rig_wait(MIN(TIMEOUT << i, 60 * NS_PER_S) - 1);
        expect_silence();
        rig_wait(1);

        struct packet again = expect_segment(&guest, TH_ACK);

        assert_true(again.seq == seq && again.size == 5);
    }
    rig_wait(60 * NS_PER_S);
    expect_close(NET_GUEST_RESET);
}

TEST(three_duplicate_acks_and_then_each_partial_one_draw_a_segment)
{
    establish_with_mss_1000();
    rig_serve(&server, bulk, 10000);
    guest.ack = expect_segment(&guest, TH_ACK).seq;
    for (int i = 0; i < 3; i++) {
        expect_silence();
        acknowledge();
    }
    assert_int_equal(expect_segment(&guest, TH_ACK).size, 1000);
    guest.ack += 4000;
    acknowledge();

    uint32_t gap = guest.ack;

    assert_int_equal(expect_segment(&guest, TH_ACK).seq, gap);
    guest.ack += 4000;
    acknowledge();
    expect_silence();
}

TEST(a_closed_window_leaves_data_in_the_socket_and_is_probed_for_ever)
{
    guest.window = 10;
    establish(&guest, &server, 0);
    rig_serve(&server, bulk, sizeof(bulk));
    assert_int_equal(expect_segment(&guest, TH_ACK).size, 10 << GUEST_SHIFT);
    guest.window = 0;
    for (int i = 0; i < 50; i++) {
        acknowledge();
        while (!rig.frames.length)
            rig_wait(TIMEOUT);
        assert_int_equal(expect_segment(&guest, TH_ACK).seq, guest.ack - 1);
    }
    assert_int_equal(server.to_guest.length, sizeof(bulk) - (10 << GUEST_SHIFT));
    guest.window = UINT16_MAX;
    acknowledge();
    assert_int_equal(expect_segment(&guest, TH_ACK).size, sizeof(bulk) - (10 << GUEST_SHIFT));
}

TEST(a_half_closed_connection_that_the_guest_has_forgotten_is_found_out)
{
    establish(&guest, &server, 0);
    send_segment(&guest, TH_ACK | TH_FIN, NULL, 0);
    expect_segment(&guest, TH_ACK);
    rig_wait(60 * NS_PER_S);
    guest.seq = expect_segment(&guest, TH_ACK).ack;
    send_segment(&guest, TH_RST, NULL, 0);
    expect_close(NET_GUEST_RESET);
}

TEST(a_drop_closes_the_socket_at_once_and_its_reset_waits_for_room)
{
    establish(&guest, &server, 0);
    rig.room = 0;
    rig_serve(&server, TEXT("never seen"));
    order(NET_DROP, server.id);
    assert_true(server.closed);
    expect_close(NET_DROPPED);
    rig_wait(3600 * NS_PER_S);
    rig.room = 1;
    rig_run();
    assert_int_equal(expect_segment(&guest, TH_RST | TH_ACK).seq, guest.ack);
}

static int start(void **state)
{
    guest = tcp_from(4000);
    return start_rig(state);
}

static int stop(void **state)
{
    stop_rig(state);
    server_free(&server);
    return 0;
}

int main(void)
{
    return unit_run(start, stop);
}
