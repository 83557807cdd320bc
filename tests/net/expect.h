/* What the cmocka tests of the stack share: expectations, and a connection made step by step. */
#pragma once

#include <string.h>

#include "tests/net/rig.h"
#include "tests/unit/unit.h"

#define TEXT(literal) (const uint8_t *)(literal), sizeof(literal) - 1
#define GUEST_SHIFT 7

static inline int start_rig(void **state)
{
    (void)state;
    rig_start(0, NET_MTU, true);
    return 0;
}

static inline int stop_rig(void **state)
{
    (void)state;
    rig_stop();
    return 0;
}

static inline struct packet expect_packet(uint8_t protocol)
{
    struct packet packet = {0};

    assert_true(rig_take_packet(&packet));
    assert_int_equal(packet.protocol, protocol);
    return packet;
}

static inline struct net_report expect_report(enum net_report_kind kind)
{
    struct net_report report = {0};

    assert_true(rig_take_report(&report));
    assert_int_equal(report.kind, kind);
    return report;
}

#define expect_silence() assert_int_equal(rig.frames.length + rig.reports.length, 0)
#define expect_close(how) assert_int_equal(expect_report(NET_CLOSE).close.ending, how)

static inline struct net_counters counters(void)
{
    rig_wait(100 * NS_PER_MS);
    return rig.counters;
}

static inline void order(enum net_order_kind kind, uint32_t id)
{
    rig_order((struct net_order){.kind = kind, .id = id}, NULL, 0);
}

static inline void expect_bytes(struct buffer *buffer, const void *bytes, size_t size)
{
    assert_int_equal(buffer->length, size);
    assert_memory_equal(buffer_bytes(buffer), bytes, size);
    buffer_free(buffer);
}

static inline struct packet udp_to(uint32_t address, uint16_t port, const void *data, size_t size)
{
    return (struct packet){.destination = address,
                           .protocol = IPPROTO_UDP,
                           .has_ports = true,
                           .source_port = 4000,
                           .destination_port = port,
                           .data = data,
                           .size = size};
}

/* The guest's next segment: `seq` and `ack` move on as segments are sent and expected. */
static inline struct packet tcp_from(uint16_t guest_port)
{
    return (struct packet){.protocol = IPPROTO_TCP,
                           .has_ports = true,
                           .source_port = guest_port,
                           .destination_port = 443,
                           .seq = 1000,
                           .window = UINT16_MAX};
}

static inline void send_segment(struct packet *guest, uint8_t flags, const uint8_t *data,
                                size_t size)
{
    static const uint8_t syn_options[] = {2, 4, 0xff, 0xc8, 1, 3, 3, GUEST_SHIFT};
    struct packet segment = *guest;

    segment.flags = flags;
    segment.data = data;
    segment.size = size;
    if (flags & TH_SYN && !segment.options) {
        segment.options = syn_options;
        segment.options_size = sizeof(syn_options);
    }
    guest->seq += size + !!(flags & (TH_SYN | TH_FIN));
    rig_send(segment);
}

static inline struct packet expect_segment(struct packet *guest, uint8_t flags)
{
    struct packet segment = expect_packet(IPPROTO_TCP);

    assert_int_equal(segment.destination_port, guest->source_port);
    assert_int_equal(segment.flags & ~TH_PUSH, flags);
    if (flags & TH_SYN || segment.seq == guest->ack)
        guest->ack = segment.seq + segment.size + !!(flags & (TH_SYN | TH_FIN));
    return segment;
}

static inline void establish(struct packet *guest, struct server *server, uint32_t flags)
{
    send_segment(guest, TH_SYN, NULL, 0);
    rig_connect(server, expect_report(NET_OPEN).id, flags);
    assert_int_equal(expect_segment(guest, TH_SYN | TH_ACK).ack, guest->seq);
    guest->options = NULL;
    guest->options_size = 0;
    send_segment(guest, TH_ACK, NULL, 0);
}
