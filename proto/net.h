/*
 * The channel between the network device and the supervisor. The device turns the guest's packets
 * into reports; the supervisor judges, resolves and dials, and gives orders. It checks each report
 * as it would the guest's own word. Addresses and ports are in host byte order.
 *
 * A packet from the device is 1 to NET_REPORTS_MAX net_reports. A packet from the supervisor is
 * one net_order. Neither side blocks: the device always reads, and takes on no new work while its
 * reports pile up, so the supervisor may stop reading for as long as it has orders queued.
 *
 * The life of a flow:
 *
 *     NET_OPEN  ->                     the guest waits, for as long as the supervisor takes
 *               <-  NET_CONNECTED      or NET_DROP, which refuses it
 *     NET_NAME  ->                     only if NET_CHECK_NAME was set; perhaps more than once
 *               <-  NET_PASS           or NET_DROP
 *     NET_CLOSE ->                     exactly once for each NET_OPEN, at any point after it
 *
 * Messages cross, so each side ignores those about a flow that it no longer has.
 */
#pragma once

#include <stdint.h>

#define NET_GUEST_ADDRESS UINT32_C(0xc0a87f03)   /* 192.168.127.3 */
#define NET_GATEWAY_ADDRESS UINT32_C(0xc0a87f01) /* 192.168.127.1, which is the DNS server too */
#define NET_NETMASK UINT32_C(0xffffff00)
#define NET_GUEST_MAC "\x52\x54\x00\x12\x34\x56"
#define NET_MTU 65520

/* Each flow costs both processes a descriptor. A supervisor that is short of them refuses. */
#define NET_STREAMS_MAX 16384
#define NET_DATAGRAM_FLOWS_MAX 2048 /* UDP and ping */
#define NET_FLOWS_MAX (NET_STREAMS_MAX + NET_DATAGRAM_FLOWS_MAX)
#define NET_QUESTIONS_MAX 256 /* unanswered at one time */

#define NET_REPORTS_MAX 32
#define NET_NAME_SIZE 256
#define NET_PAYLOAD_MAX 65535 /* the largest DNS message */

/*
 * An id is a slot, below NET_FLOWS_MAX or NET_QUESTIONS_MAX, and a serial number above it. A slot
 * is used again only after its NET_CLOSE or its answer, so the supervisor can keep plain arrays.
 */
#define NET_SLOT_BITS 16
#define NET_SLOT(id) ((id) & ((1U << NET_SLOT_BITS) - 1))

enum net_report_kind {
    NET_OPEN,
    /*
     * The guest's bytes are held back until NET_PASS; the server's flow all along. TLS is reported
     * once. Plain HTTP, 1 or 2, is followed from request to request, and reported again whenever
     * the host changes, or with NET_CLAIM_INVALID if it stops being HTTP.
     */
    NET_NAME,
    /* The device has closed its descriptor. A report of an orderly end may come 20 ms late. */
    NET_CLOSE,
    /* Needs exactly one NET_ADDRESSES or NET_RECORDS. The class is always IN. */
    NET_QUESTION,
    /* Totals, sent a moment after one has changed. */
    NET_COUNTERS,
    /*
     * The guest has sent its first keep-alive, after `idle_seconds` of silence. The device answers
     * those itself, so the socket must probe the real peer.
     */
    NET_KEEP_ALIVE,
};

enum net_claim {
    NET_CLAIM_TLS,   /* `name` is the SNI, or empty if there is none */
    NET_CLAIM_HTTP,  /* `name` is the Host or :authority, less its port: maybe empty, or an address
                      */
    NET_CLAIM_OTHER, /* neither protocol (ssh, say): no name. Once passed, nothing is checked */
    NET_CLAIM_INVALID, /* two names, odd bytes, broken framing. NET_PASS resets it all the same */
};

enum net_ending {
    NET_ENDED,       /* both sides closed, or a datagram flow fell idle */
    NET_GUEST_RESET, /* or fell silent. Close the duplicate with SO_LINGER 0, to relay that */
    NET_HOST_RESET,  /* the socket failed */
    NET_DROPPED,     /* by order, or the socket did not fit in the device's descriptor table */
};

struct net_counters {
    uint64_t malformed;  /* packets dropped for a bad length, checksum, field or source */
    uint64_t over_limit; /* flows and questions refused because a table was full */
};

struct net_report {
    uint32_t kind;
    uint32_t id; /* of the flow, or of the question */
    union {
        /* The gateway's address stands for --host-port. Its port 53 and its pings never come. */
        struct {
            uint32_t address;
            uint16_t port;    /* 0 for a ping */
            uint8_t protocol; /* IPPROTO_TCP, IPPROTO_UDP or IPPROTO_ICMP */
        } open;
        uint32_t claim;
        uint32_t idle_seconds;
        struct {
            uint64_t sent, received; /* payload bytes, as the guest sees it */
            uint32_t ending;
        } close;
        uint16_t question_type;
        struct net_counters counters;
    };
    /* For NET_NAME and NET_QUESTION: labels of [a-z0-9_-], with no final dot, and a NUL. */
    char name[NET_NAME_SIZE];
};

enum net_order_kind {
    /*
     * Comes with a non-blocking socket whose connect has succeeded: a stream with TCP_NODELAY (to
     * a proxy, one whose tunnel is open; a Unix one will do), a UDP socket or a ping socket. The
     * device reads, writes, shuts down its writing side and closes, and sets no option.
     */
    NET_CONNECTED,
    NET_PASS,
    /*
     * The guest gets a reset, or an ICMP error. To end a flow whatever the device does, also
     * connect the duplicate to AF_UNSPEC if it is TCP (a shutdown would read as a clean end of the
     * data), and shut it down if it is not.
     */
    NET_DROP,
    /*
     * An answer for the device to word: `rcode`, and as payload any number of uint32_t addresses,
     * which become A records of the name asked. With none, it is a denial or an empty answer.
     */
    NET_ADDRESSES,
    /*
     * An answer of any type: the payload is the resolver's whole reply to the same name and type.
     * The device keeps its code, answers and authorities, and fits them to the guest's query.
     */
    NET_RECORDS,
    NET_SET_RATE,
};

enum net_order_flag {
    NET_CHECK_NAME = 1 << 0, /* on NET_CONNECTED, for TCP */
};

struct net_order {
    uint32_t kind;
    uint32_t id;
    union {
        uint32_t flags;
        struct {
            uint32_t rcode, ttl;
        } addresses;
        uint64_t rate; /* payload bytes a second in each direction, over all flows; 0: no limit */
    };
    /* The payload, if any, follows in the same packet. */
};
