/*
 * One TCP connection, and what its files offer each other:
 *
 *     tcp.c           its life: opening, taking turns, closing
 *     tcp_input.c     which segments count (RFC 9293, 3.10.7)
 *     tcp_receive.c   the guest's bytes to the endpoint, and the window that paces them
 *     tcp_send.c      the endpoint's bytes to the guest, and every segment that we send
 *     tcp_recovery.c  how long to wait, and how much to send, when segments are lost
 */
#pragma once

#include "netstack/sniff.h"
#include "netstack/stack.h"
#include "netstack/tcp_segment.h"

#define TCP_WINDOW_MAX (1 * MIB) /* in each direction: what one connection can take of the pool */
#define TCP_WINDOW_MIN (64 * KIB)
#define TCP_WINDOW_SHIFT 7
#define TCP_RANGES_MAX 4 /* runs of bytes that are kept after a gap */

/* The closing states of the RFC are TCP_PHASE_OPEN with `finished` set in one direction or both. */
enum tcp_phase {
    TCP_PHASE_DIALLING,
    TCP_PHASE_SYN_RECEIVED,
    TCP_PHASE_OPEN,
    TCP_PHASE_RESETTING, /* ended, but the guest has yet to have room for the news */
};

enum tcp_wait {
    TCP_WAIT_NOTHING,
    TCP_WAIT_ACK,
    TCP_WAIT_WINDOW,
    TCP_WAIT_SERVER, /* half-closed: the guest may forget its socket without a word */
};

struct tcp_range {
    uint32_t start, end;
};

struct tcp_receiver {
    uint32_t next; /* RCV.NXT */
    uint32_t edge; /* RCV.NXT + RCV.WND, which never moves back */
    uint8_t shift;
    bool finished;  /* the guest's FIN has been taken */
    bool shut_down; /* and passed on */
    bool uploader;  /* counted in tcp_state */
    bool squeezed;  /* bytes were dropped for want of room, so the window is shown as closed */
    /* What the endpoint has not taken: `in_order` bytes that end at `next`, then the ranges. */
    struct chain held;
    uint32_t in_order;
    unsigned range_count;
    struct tcp_range ranges[TCP_RANGES_MAX];
    /* While there is a sniffer, only the first `cleared` bytes may go, and none while `asking`. */
    struct sniffer *sniffer;
    uint32_t cleared;
    bool asking, condemned;
    /* Acknowledgements. */
    uint32_t acknowledged;
    uint8_t acks_owed;
    uint8_t prompt_acks; /* how many more to send without waiting for a reply to ride on */
    struct timer ack_timer;
};

struct tcp_sender {
    uint32_t unacknowledged; /* SND.UNA */
    uint32_t next, highest;  /* SND.NXT, and the furthest that it has been */
    uint32_t window, window_seq, window_ack;
    uint16_t mss;
    int shift;
    bool finished; /* the endpoint has no more to give */
    bool fin_acked;
    bool failed;      /* what the endpoint gave is followed by a reset, not a FIN */
    bool resend_owed; /* the first unacknowledged segment */
    bool probe_owed;
    struct chain held; /* from `unacknowledged` on */
};

struct tcp_recovery {
    struct timer timer;
    enum tcp_wait wait;
    unsigned backoff, unanswered, duplicate_acks;
    bool timing, recovering;
    uint32_t timed_seq, recovery_seq;
    uint64_t timed_at, round_trip, variation;
    uint32_t congestion_window, threshold;
};

struct tcp_connection {
    struct flow flow;
    enum tcp_phase phase;
    struct tcp_receiver receiver;
    struct tcp_sender sender;
    struct tcp_recovery recovery;
    uint64_t heard_at; /* the guest's latest segment */
    bool is_kept_alive;
};

static inline struct tcp_connection *tcp_of(struct flow *flow)
{
    return container_of(flow, struct tcp_connection, flow);
}

/* tcp.c. False at the flow limit. */
bool tcp_open(struct netstack *stack, const struct tcp_segment *syn);
/* Takes the guest's sequence number and options. */
void tcp_synchronize(struct netstack *stack, struct tcp_connection *tcp,
                     const struct tcp_segment *syn);
/* Ends the flow now. The connection itself lasts until its next turn, to send the reset. */
void tcp_abort(struct netstack *stack, struct tcp_connection *tcp, enum net_ending ending);

/* tcp_receive.c */
void tcp_receive_init(struct tcp_connection *tcp, const struct tcp_segment *syn);
void tcp_receive_segment(struct netstack *stack, struct tcp_connection *tcp,
                         const struct tcp_segment *segment);
/* Writes what is held. False if the connection is to be reset. */
bool tcp_receive_serve(struct netstack *stack, struct tcp_connection *tcp);
/* For the next segment to the guest: moves the edge on, and returns the window field. */
uint16_t tcp_receive_advertise(struct netstack *stack, struct tcp_connection *tcp);
void tcp_receive_release(struct netstack *stack, struct tcp_connection *tcp);

static inline void tcp_owe_ack(struct tcp_connection *tcp)
{
    tcp->receiver.acks_owed = MAX(tcp->receiver.acks_owed, 1);
}

/* tcp_send.c. The segment acknowledges nothing that was not sent. */
void tcp_send_take_ack(struct netstack *stack, struct tcp_connection *tcp,
                       const struct tcp_segment *segment);
/* These return false if the link was full before all had been sent. */
bool tcp_send_syn(struct netstack *stack, struct tcp_connection *tcp);
bool tcp_send_serve(struct netstack *stack, struct tcp_connection *tcp);
bool tcp_send_reset(struct netstack *stack, struct tcp_connection *tcp);

/* tcp_recovery.c */
void tcp_recovery_init(struct tcp_connection *tcp);
/* Before `highest` moves on to `end`. */
void tcp_recovery_sent(struct netstack *stack, struct tcp_connection *tcp, uint32_t end);
/* After `unacknowledged` has moved on by `count`. */
void tcp_recovery_acked(struct netstack *stack, struct tcp_connection *tcp, uint32_t count);
void tcp_recovery_duplicate_ack(struct tcp_connection *tcp);
/* At the end of each turn. */
void tcp_recovery_set_timer(struct netstack *stack, struct tcp_connection *tcp);
