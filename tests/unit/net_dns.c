/* The gateway's DNS service, over UDP and TCP. */
#include <arpa/nameser.h>

#include "netstack/dns_stream.h"
#include "tests/net/expect.h"

#define TRUNCATED 0x0200

static uint8_t query[2048];
static size_t query_size;
static uint32_t addresses[3000] = {0x01020304, 0x05060708};

static void send_query(void)
{
    rig_send(udp_to(NET_GATEWAY_ADDRESS, 53, query, query_size));
}

static uint32_t ask(const char *name, uint16_t type, uint16_t edns_size)
{
    query_size = packet_dns_query(query, name, type, edns_size);
    send_query();
    return expect_report(NET_QUESTION).id;
}

static void answer(uint32_t id, uint32_t rcode, size_t count)
{
    rig_order((struct net_order){.kind = NET_ADDRESSES, .id = id, .addresses = {rcode, 60}},
              addresses, count * sizeof(*addresses));
}

static struct packet expect_reply(uint16_t flags, uint16_t answers)
{
    struct packet reply = expect_packet(IPPROTO_UDP);

    assert_int_equal(get16(reply.data), 0x1234);
    assert_int_equal(get16(reply.data + 2), 0x8180 | flags);
    assert_int_equal(get16(reply.data + 6), answers);
    return reply;
}

TEST(only_the_name_and_type_go_out_and_the_reply_keeps_the_case)
{
    query_size = packet_dns_query(query, "Ex-1._A.Test", ns_t_a, 0);
    send_query();

    struct net_report question = expect_report(NET_QUESTION);

    assert_string_equal(question.name, "ex-1._a.test");
    assert_int_equal(question.question_type, ns_t_a);
    answer(question.id, 0, 2);

    struct packet reply = expect_reply(0, 2);

    assert_int_equal(reply.size, query_size + 32);
    assert_memory_equal(reply.data + 12, query + 12, query_size - 12);
    assert_memory_equal(reply.data + query_size, "\xc0\x0c\0\1\0\1\0\0\0\x3c\0\4\1\2\3\4", 16);
    answer(question.id, 0, 2);
    expect_silence();
}

TEST(a_denial_carries_its_code)
{
    answer(ask("a.test", ns_t_a, 0), ns_r_nxdomain, 0);
    expect_reply(ns_r_nxdomain, 0);
}

TEST(a_reply_is_truncated_at_the_size_that_the_query_allows)
{
    answer(ask("a.test", ns_t_a, 0), 0, 30);
    assert_int_equal(expect_reply(0, 30).size, 504);
    answer(ask("a.test", ns_t_a, 0), 0, 31);
    assert_int_equal(expect_reply(TRUNCATED, 0).size, query_size);
    answer(ask("a.test", ns_t_a, 1235), 0, 75);
    assert_int_equal(expect_reply(0, 75).size, 1235);
    answer(ask("a.test", ns_t_a, 1234), 0, 75);
    assert_int_equal(get16(expect_reply(TRUNCATED, 0).data + 10), 1);
    answer(ask("a.test", ns_t_a, UINT16_MAX), 0, 300);
    expect_reply(TRUNCATED, 0);
}

static const uint8_t upstream[] = "ID\x81\x80\0\1\0\1\0\1\0\1"
                                  "\1a\4test\0\0\x10\0\1"
                                  "\xc0\x0c\0\x10\0\1\0\0\0\1\0\3\2hi"
                                  "\4test\0\0\2\0\1\0\0\0\1\0\2\xc0\x0c"
                                  "\xc0\x0c\0\1\0\1\0\0\0\1\0\4GLUE";

TEST(the_resolvers_answers_and_authorities_are_kept_and_the_rest_is_not)
{
    rig_order((struct net_order){.kind = NET_RECORDS, .id = ask("A.test", ns_t_txt, 0)},
              TEXT(upstream));

    struct packet reply = expect_reply(0, 1);

    assert_int_equal(reply.size, sizeof(upstream) - 1 - 16);
    assert_memory_equal(reply.data + 8, "\0\1\0\0\1A", 6);
    assert_memory_equal(reply.data + 14, upstream + 14, reply.size - 14);
}

TEST(a_broken_reply_from_the_resolver_is_a_server_failure)
{
    for (size_t size = 0; size < sizeof(upstream) - 1 - 16; size++) {
        rig_order((struct net_order){.kind = NET_RECORDS, .id = ask("a.test", ns_t_txt, 0)},
                  upstream, size);
        expect_reply(ns_r_servfail, 0);
    }
    rig_order((struct net_order){.kind = NET_RECORDS, .id = ask("other.test", ns_t_txt, 0)},
              TEXT(upstream));
    expect_reply(ns_r_servfail, 0);
}

TEST(odd_queries_are_answered_without_the_supervisor)
{
    const struct {
        uint8_t at, value;
        uint16_t flags;
    } oddities[] = {
        {13, '.', ns_r_refused},
        {13, ' ', ns_r_refused},
        {13, 0, ns_r_refused},
        {13, 0xc3, ns_r_refused},
        {23, ns_c_chaos, ns_r_refused},
        {5, 2, ns_r_formerr},
        {7, 1, ns_r_formerr},
        {11, 2, ns_r_formerr},
        {12, 0xc0, ns_r_formerr},
        {2, 0x29, 0x2800 | ns_r_notimpl},
        {30, 1, 0 /* BADVERS is in the OPT record */},
    };

    for (size_t i = 0; i < ARRAY_SIZE(oddities); i++) {
        query_size = packet_dns_query(query, "a.test", ns_t_a, 1232);
        query[oddities[i].at] = oddities[i].value;
        send_query();
        expect_reply(oddities[i].flags, 0);
        expect_silence();
    }
    assert_int_equal(counters().malformed, 4);
}

TEST(a_name_has_at_most_253_bytes)
{
    char name[256] = {0};

    memset(name, 'a', 253);
    name[63] = name[127] = name[191] = '.';
    ask(name, ns_t_a, 0);
    name[253] = 'a';
    query_size = packet_dns_query(query, name, ns_t_a, 0);
    send_query();
    expect_reply(ns_r_formerr, 0);
}

TEST(past_the_limit_a_question_fails_at_once)
{
    uint32_t id = 0;

    for (int i = 0; i < NET_QUESTIONS_MAX; i++)
        id = ask("a.test", ns_t_a, 0);
    send_query();
    expect_reply(ns_r_servfail, 0);
    assert_int_equal(counters().over_limit, 1);
    answer(id, 0, 1);
    expect_reply(0, 1);
    assert_int_not_equal(ask("a.test", ns_t_a, 0), id);
}

static struct packet connect_to_dns(void)
{
    struct packet guest = tcp_from(4000);

    guest.destination = NET_GATEWAY_ADDRESS;
    guest.destination_port = 53;
    send_segment(&guest, TH_SYN, NULL, 0);
    expect_segment(&guest, TH_SYN | TH_ACK);
    query_size = 2 + packet_dns_query(query + 2, "a.test", ns_t_a, 0);
    put16(query, query_size - 2);
    return guest;
}

TEST(tcp_takes_split_and_pipelined_queries_and_answers_after_a_half_close)
{
    struct packet guest = connect_to_dns(), segment;
    struct buffer stream = {0};

    for (size_t i = 0; i < query_size; i++)
        send_segment(&guest, TH_ACK, query + i, 1);
    send_segment(&guest, TH_ACK | TH_FIN, query, query_size);
    answer(expect_report(NET_QUESTION).id, 0, ARRAY_SIZE(addresses));
    answer(expect_report(NET_QUESTION).id, 0, 1);
    while (rig_take_packet(&segment))
        buffer_append(&stream, segment.data, segment.size);
    assert_true(segment.flags & TH_FIN);

    size_t first = query_size + 16 * ARRAY_SIZE(addresses);

    assert_int_equal(get16((uint8_t *)buffer_bytes(&stream)), first - 2);
    assert_int_equal(stream.length, first + query_size + 16);
    expect_silence();
    buffer_free(&stream);
}

TEST(an_oversized_query_resets_the_connection)
{
    struct packet guest = connect_to_dns();

    put16(query, DNS_STREAM_QUERY_MAX + 1);
    send_segment(&guest, TH_ACK, query, sizeof(query));
    expect_segment(&guest, TH_ACK);
    expect_segment(&guest, TH_RST | TH_ACK);
    assert_int_equal(counters().malformed, 1);
}

TEST(a_late_answer_does_not_reach_the_next_connection_of_that_port)
{
    struct packet guest = connect_to_dns();

    send_segment(&guest, TH_ACK, query, query_size);
    send_segment(&guest, TH_RST, NULL, 0);
    guest = connect_to_dns();
    send_segment(&guest, TH_ACK, NULL, 0);
    answer(expect_report(NET_QUESTION).id, 0, 1);
    expect_silence();
}

int main(void)
{
    return unit_run(start_rig, stop_rig);
}
