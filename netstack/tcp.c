/* A connection's life: from the guest's SYN, through its turns, to a close or a reset. */
#include "netstack/dns_stream.h"

#include "netstack/tcp_connection.h"
#include <string.h>

#define SEQUENCE_TICK_NS 4000 /* RFC 9293, 3.4.1 */

void tcp_abort(struct netstack *stack, struct tcp_connection *tcp, enum net_ending ending)
{
    tcp->phase = TCP_PHASE_RESETTING;
    flow_end(stack, &tcp->flow, ending);
    flow_schedule(stack, &tcp->flow);
}

static void close_in_order(struct netstack *stack, struct tcp_connection *tcp)
{
    struct tcp_state *state = &stack->tcp;

    state->remains[state->next_remains++ % TCP_REMAINS_MAX] =
        (struct tcp_remains){tcp->flow.key, tcp->sender.highest, tcp->receiver.next};
    flow_free(stack, &tcp->flow, NET_ENDED);
}

static void serve_open(struct netstack *stack, struct tcp_connection *tcp)
{
    const struct tcp_sender *sender = &tcp->sender;

    if (!tcp_receive_serve(stack, tcp)) {
        tcp_abort(stack, tcp, NET_DROPPED);
    } else if (!tcp_send_serve(stack, tcp)) {
        flow_schedule(stack, &tcp->flow);
    } else if (sender->failed && ((sender->finished && !sender->held.size) || !sender->window)) {
        /* A server's last words come before its reset, unless the guest has stopped reading. */
        tcp_abort(stack, tcp, NET_HOST_RESET);
    } else if (sender->fin_acked && tcp->receiver.shut_down) {
        close_in_order(stack, tcp);
    } else {
        tcp_recovery_set_timer(stack, tcp);
    }
}

static void serve(struct netstack *stack, struct flow *flow)
{
    struct tcp_connection *tcp = tcp_of(flow);

    switch (tcp->phase) {
    case TCP_PHASE_DIALLING:
        break;
    case TCP_PHASE_SYN_RECEIVED:
        if (tcp_send_syn(stack, tcp))
            tcp_recovery_set_timer(stack, tcp);
        else
            flow_schedule(stack, flow);
        break;
    case TCP_PHASE_OPEN:
        serve_open(stack, tcp);
        break;
    case TCP_PHASE_RESETTING:
        if (tcp_send_reset(stack, tcp))
            flow_free(stack, flow, NET_DROPPED);
        else
            flow_schedule(stack, flow);
        break;
    }
}

static void connected(struct netstack *stack, struct flow *flow, uint32_t flags)
{
    struct tcp_connection *tcp = tcp_of(flow);
    uint32_t first = (uint32_t)(stack->seed + stack->now / SEQUENCE_TICK_NS);

    tcp->phase = TCP_PHASE_SYN_RECEIVED;
    tcp->sender.unacknowledged = tcp->sender.next = tcp->sender.highest = first;
    tcp_recovery_init(tcp);
    if (flags & NET_CHECK_NAME)
        tcp->receiver.sniffer = sniffer_create();
}

static void pass(struct netstack *stack, struct flow *flow)
{
    tcp_of(flow)->receiver.asking = false;
    flow_schedule(stack, flow);
}

static void drop(struct netstack *stack, struct flow *flow)
{
    tcp_abort(stack, tcp_of(flow), NET_DROPPED);
}

static void release(struct netstack *stack, struct flow *flow)
{
    struct tcp_connection *tcp = tcp_of(flow);

    tcp_receive_release(stack, tcp);
    chain_clear(&stack->pool, &tcp->sender.held);
    timer_cancel(&stack->timers, &tcp->recovery.timer);
}

void tcp_synchronize(struct netstack *stack, struct tcp_connection *tcp,
                     const struct tcp_segment *syn)
{
    tcp_receive_init(tcp, syn);
    tcp->sender.mss = MIN(syn->mss, stack->link.guest.mtu - TCP_HEADERS_SIZE);
    tcp->sender.shift = syn->shift;
    tcp->sender.window_seq = syn->seq;
}

bool tcp_open(struct netstack *stack, const struct tcp_segment *syn)
{
    static const struct flow_ops ops = {
        .size = sizeof(struct tcp_connection),
        .limit = NET_STREAMS_MAX,
        .connected = connected,
        .pass = pass,
        .drop = drop,
        .serve = serve,
        .release = release,
    };
    bool dns = syn->key.address == NET_GATEWAY_ADDRESS && syn->key.port == DNS_PORT;
    struct flow *flow = flow_open(stack, &ops, &syn->key, dns);

    if (!flow)
        return false;
    tcp_synchronize(stack, tcp_of(flow), syn);
    if (dns)
        flow_connect(stack, flow, dns_stream_open(stack, flow), 0);
    return true;
}

void netstack_save(const struct netstack *stack, struct buffer *state)
{
    for (unsigned slot = 0; slot < stack->flows.slots_ever_used; slot++) {
        struct flow *flow = stack->flows.slots[slot];

        if (!flow || flow->key.protocol != IPPROTO_TCP || tcp_of(flow)->phase == TCP_PHASE_DIALLING)
            continue;
        struct tcp_remains saved = {flow->key, tcp_of(flow)->sender.highest,
                                    tcp_of(flow)->receiver.next};
        buffer_append(state, &saved, sizeof(saved));
    }
}

void netstack_load(struct netstack *stack, struct buffer *state)
{
    for (struct tcp_remains saved; state->length >= sizeof(saved);
         buffer_drop(state, sizeof(saved))) {
        memcpy(&saved, buffer_bytes(state), sizeof(saved));
        saved.key.protocol = IPPROTO_TCP;
        tcp_segment_post(stack, &(struct tcp_segment){.key = saved.key,
                                                      .seq = saved.send_next,
                                                      .ack = saved.receive_next,
                                                      .flags = TH_RST | TH_ACK});
    }
}
