/* Which of the guest's segments count, in the order of RFC 9293, 3.10.7. */
#include "netstack/tcp_connection.h"

/* 3.10.7.1 */
static void post_reset(struct netstack *stack, const struct tcp_segment *cause)
{
    struct tcp_segment reset = {.key = cause->key, .seq = cause->ack, .flags = TH_RST};

    if (!(cause->flags & TH_ACK)) {
        reset.seq = 0;
        reset.ack = cause->seq + tcp_segment_length(cause);
        reset.flags |= TH_ACK;
    }
    tcp_segment_post(stack, &reset);
}

static const struct tcp_remains *find_remains(const struct tcp_state *state,
                                              const struct tcp_segment *segment)
{
    for (unsigned age = 1; age <= MIN(state->next_remains, TCP_REMAINS_MAX); age++) {
        const struct tcp_remains *remains =
            &state->remains[(state->next_remains - age) % TCP_REMAINS_MAX];
        uint32_t behind = remains->receive_next - (segment->seq + tcp_segment_length(segment));

        /* Anything else belongs to a later connection of that port, which has been reset. */
        if (flow_key_equal(&remains->key, &segment->key) && behind <= TCP_WINDOW_MAX &&
            remains->send_next - segment->ack <= TCP_WINDOW_MAX)
            return remains;
    }
    return NULL;
}

static void input_closed(struct netstack *stack, const struct tcp_segment *segment)
{
    if (segment->flags & TH_RST)
        return;
    if ((segment->flags & (TH_SYN | TH_ACK)) == TH_SYN) {
        if (!tcp_open(stack, segment))
            post_reset(stack, segment);
        return;
    }

    const struct tcp_remains *remains = find_remains(&stack->tcp, segment);

    if (!remains)
        post_reset(stack, segment);
    else if (tcp_segment_length(segment) || segment->seq != remains->receive_next)
        tcp_segment_post(stack, &(struct tcp_segment){
                                    .key = segment->key,
                                    .seq = remains->send_next,
                                    .ack = remains->receive_next,
                                    .flags = TH_ACK,
                                });
}

static void input_dialling(struct netstack *stack, struct tcp_connection *tcp,
                           const struct tcp_segment *segment)
{
    if (segment->flags & TH_RST) {
        if (segment->seq == tcp->receiver.next)
            flow_free(stack, &tcp->flow, NET_GUEST_RESET);
    } else if (segment->flags & TH_ACK) {
        post_reset(stack, segment);
    } else if (segment->flags & TH_SYN) {
        /* The same again, or a new attempt from the port of one that has given up. */
        tcp_synchronize(stack, tcp, segment);
    }
}

/* Both ends are inclusive, so that an ACK gets through a closed window. */
static bool is_in_window(const struct tcp_receiver *receiver, const struct tcp_segment *segment)
{
    return !seq_before(segment->seq + tcp_segment_length(segment), receiver->next) &&
           !seq_before(receiver->edge, segment->seq);
}

/* Completes the handshake if need be. False if the segment is to be dropped. */
static bool check_ack(struct netstack *stack, struct tcp_connection *tcp,
                      const struct tcp_segment *segment)
{
    struct tcp_sender *sender = &tcp->sender;

    if (tcp->phase == TCP_PHASE_OPEN) {
        /* The lower bound is that of RFC 5961, 5.2. */
        if (sender->highest - segment->ack <= 2 * TCP_WINDOW_MAX)
            return true;
        tcp_owe_ack(tcp);
        return false;
    }
    if (sender->highest == sender->unacknowledged || segment->ack != sender->highest) {
        post_reset(stack, segment);
        return false;
    }
    tcp->phase = TCP_PHASE_OPEN;
    sender->unacknowledged = sender->next = segment->ack;
    tcp_recovery_acked(stack, tcp, 0);
    return true;
}

/* 3.8.4. A probe of a closed window looks the same, but comes only while we hold bytes back. */
static bool is_keep_alive(const struct tcp_connection *tcp, const struct tcp_segment *segment)
{
    const struct tcp_receiver *receiver = &tcp->receiver;

    return tcp->phase == TCP_PHASE_OPEN && segment->seq == receiver->next - 1 &&
           !tcp_segment_length(segment) && !receiver->in_order && !receiver->squeezed;
}

static void note_segment(struct netstack *stack, struct tcp_connection *tcp,
                         const struct tcp_segment *segment)
{
    uint64_t seconds = (stack->now - tcp->heard_at + NS_PER_S / 2) / NS_PER_S;

    /* With no silence before it, it is an acknowledgment that a FIN has overtaken. */
    if (seconds && !tcp->is_kept_alive && !tcp->flow.local && is_keep_alive(tcp, segment)) {
        tcp->is_kept_alive = true;
        stack_report(stack, &(struct net_report){.kind = NET_KEEP_ALIVE,
                                                 .id = tcp->flow.id,
                                                 .idle_seconds = (uint32_t)seconds});
    }
    tcp->heard_at = stack->now;
}

static void input_synchronized(struct netstack *stack, struct tcp_connection *tcp,
                               const struct tcp_segment *segment)
{
    bool in_window = is_in_window(&tcp->receiver, segment);

    if (segment->flags & TH_RST && segment->seq == tcp->receiver.next) {
        flow_free(stack, &tcp->flow, NET_GUEST_RESET);
        return;
    }
    if (segment->flags & TH_RST && !in_window)
        return;
    note_segment(stack, tcp, segment);
    flow_schedule(stack, &tcp->flow);
    /* A guest that has lost the connection answers this challenge with an exact reset. */
    if (!in_window || segment->flags & (TH_RST | TH_SYN)) {
        tcp_owe_ack(tcp);
        return;
    }
    if (!(segment->flags & TH_ACK) || !check_ack(stack, tcp, segment))
        return;
    tcp_send_take_ack(stack, tcp, segment);
    if (tcp_segment_length(segment))
        tcp_receive_segment(stack, tcp, segment);
}

bool tcp_input(struct netstack *stack, const struct ip_packet *packet)
{
    struct tcp_segment segment;

    if (!tcp_segment_parse(packet, &segment))
        return false;

    struct flow *flow = flow_find(stack, &segment.key);

    if (!flow)
        input_closed(stack, &segment);
    else if (tcp_of(flow)->phase == TCP_PHASE_DIALLING)
        input_dialling(stack, tcp_of(flow), &segment);
    else if (tcp_of(flow)->phase != TCP_PHASE_RESETTING)
        input_synchronized(stack, tcp_of(flow), &segment);
    return true;
}
