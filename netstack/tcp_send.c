/*
 * From the endpoint to the guest. Only as much is read as the guest's window takes, so the pool
 * holds just what is in flight, and a guest that does not read leaves its data in the socket.
 */
#include <errno.h>

#include "netstack/tcp_connection.h"

#define BYTES_PER_TURN (4 * TCP_PAYLOAD_MAX)
#define WORTH_SENDING (4 * KIB) /* less room than this waits for the next ACK (3.8.6.2.1) */

static void take_window(struct tcp_sender *sender, const struct tcp_segment *segment,
                        uint32_t window)
{
    if (seq_before(segment->seq, sender->window_seq) && segment->ack == sender->window_ack)
        return; /* overtaken by a later one */
    sender->window = window;
    sender->window_seq = segment->seq;
    sender->window_ack = segment->ack;
}

void tcp_send_take_ack(struct netstack *stack, struct tcp_connection *tcp,
                       const struct tcp_segment *segment)
{
    struct tcp_sender *sender = &tcp->sender;
    uint32_t count = segment->ack - sender->unacknowledged;
    uint32_t window = (uint32_t)segment->window << MAX(sender->shift, 0);

    tcp->recovery.unanswered = 0;
    if (seq_before(segment->ack, sender->unacknowledged))
        return;
    if (count) {
        sender->fin_acked = count > sender->held.size;
        chain_consume(&stack->pool, &sender->held, MIN(count, sender->held.size));
        sender->unacknowledged = segment->ack;
        sender->next = seq_max(sender->next, segment->ack);
        tcp_recovery_acked(stack, tcp, count);
    } else if (sender->next != sender->unacknowledged && !tcp_segment_length(segment) &&
               window == sender->window) {
        tcp_recovery_duplicate_ack(tcp); /* RFC 5681, 2 */
    }
    take_window(sender, segment, window);
}

static bool transmit(struct netstack *stack, struct tcp_connection *tcp, uint32_t seq,
                     uint8_t flags, struct slice payload)
{
    struct tcp_receiver *receiver = &tcp->receiver;
    struct tcp_segment segment = {
        .key = tcp->flow.key,
        .seq = seq,
        .ack = receiver->next,
        .flags = TH_ACK | flags,
        .window = tcp_receive_advertise(stack, tcp),
        .mss = tcp->sender.mss,
        .payload = payload,
    };

    if (!tcp_segment_send(stack, &segment)) {
        tcp_owe_ack(tcp); /* the guest has not heard of the new edge */
        return false;
    }
    receiver->acknowledged = receiver->next;
    receiver->acks_owed -= receiver->acks_owed > 0;
    timer_cancel(&stack->timers, &receiver->ack_timer);
    return true;
}

static void advance(struct netstack *stack, struct tcp_connection *tcp, uint32_t end)
{
    tcp_recovery_sent(stack, tcp, end);
    tcp->sender.next = seq_max(tcp->sender.next, end);
    tcp->sender.highest = seq_max(tcp->sender.highest, end);
}

/* Sends `size` held bytes from `offset`, and the FIN if it is next and `room` has a place for it.
 */
static bool send_held(struct netstack *stack, struct tcp_connection *tcp, size_t offset,
                      size_t size, size_t room)
{
    struct tcp_sender *sender = &tcp->sender;
    struct iovec storage[CHAIN_PIECES(TCP_PAYLOAD_MAX)];
    uint32_t seq = sender->unacknowledged + offset;
    bool last = offset + size == sender->held.size;
    bool fin = last && sender->finished && !sender->failed && size < room;

    if (size == 0 && !fin)
        return true;
    if (!transmit(stack, tcp, seq, (last && size ? TH_PUSH : 0) | (fin ? TH_FIN : 0),
                  chain_view(&stack->pool, &sender->held, offset, size, storage)))
        return false;
    advance(stack, tcp, seq + size + fin);
    return true;
}

static size_t segment_limit(const struct netstack *stack, const struct tcp_sender *sender)
{
    if (!stack->link.guest.large_segments)
        return sender->mss;
    return TCP_PAYLOAD_MAX - TCP_PAYLOAD_MAX % sender->mss;
}

/* Reads up to `wanted` more bytes, until the endpoint, the rate or the pool has no more to give. */
static void fill(struct netstack *stack, struct tcp_connection *tcp, size_t wanted)
{
    struct tcp_sender *sender = &tcp->sender;
    struct iovec storage[CHAIN_PIECES(BYTES_PER_TURN)];
    size_t size = sender->held.size;
    size_t end = chain_grow(&stack->pool, &sender->held,
                            size + rate_allowance(&stack->to_guest, wanted), POOL_FOR_GUEST);

    if (end == size)
        flow_starve(stack, &tcp->flow);
    while (size < end && tcp->flow.readable && !sender->finished) {
        ssize_t result = flow_read(
            stack, &tcp->flow, chain_view(&stack->pool, &sender->held, size, end - size, storage));

        if (result > 0) {
            size += result;
        } else if (result != -EAGAIN || sender->failed) {
            sender->finished = true;
            sender->failed |= result < 0;
        }
    }
    chain_truncate(&stack->pool, &sender->held, size);
}

static size_t send_limit(const struct tcp_connection *tcp)
{
    return MIN(tcp->sender.window, tcp->recovery.congestion_window);
}

/* Tops up what is held to what the windows take, and takes another turn if there may be more. */
static void read_ahead(struct netstack *stack, struct tcp_connection *tcp)
{
    struct tcp_sender *sender = &tcp->sender;
    size_t held = sender->held.size, limit = send_limit(tcp);
    size_t segment = segment_limit(stack, sender);

    if (!tcp->flow.readable || sender->finished || held >= limit ||
        sender->next - sender->unacknowledged < held ||
        (held && limit - held < MIN(sender->mss, WORTH_SENDING)))
        return;

    size_t wanted = MIN(limit - held, BYTES_PER_TURN);

    fill(stack, tcp, wanted > segment ? wanted - wanted % segment : wanted);
    if (tcp->flow.readable && !sender->finished && sender->held.size > held)
        flow_schedule(stack, &tcp->flow);
}

static bool send_unsent(struct netstack *stack, struct tcp_connection *tcp)
{
    struct tcp_sender *sender = &tcp->sender;
    size_t limit = send_limit(tcp), segment = segment_limit(stack, sender);

    for (;;) {
        size_t offset = sender->next - sender->unacknowledged;

        if (sender->fin_acked || offset > sender->held.size || offset >= limit)
            return true;

        size_t size = MIN(MIN(sender->held.size, limit) - offset, segment);

        if (!send_held(stack, tcp, offset, size, limit - offset))
            return false;
        if (size == 0)
            return true;
    }
}

static bool resend_first(struct netstack *stack, struct tcp_connection *tcp)
{
    struct tcp_sender *sender = &tcp->sender;
    size_t in_flight = sender->next - sender->unacknowledged;

    tcp->recovery.timing = false; /* Karn's algorithm */
    return send_held(stack, tcp, 0, MIN(MIN(in_flight, sender->held.size), sender->mss), in_flight);
}

/* An old sequence number draws an ACK as a byte past the window would, and holds no data. */
static bool send_probe(struct netstack *stack, struct tcp_connection *tcp)
{
    bool ack_due = tcp->receiver.acks_owed || timer_is_set(&tcp->receiver.ack_timer);
    bool sent = transmit(stack, tcp, tcp->sender.unacknowledged - 1, 0, (struct slice){0});

    if (ack_due) /* the guest takes nothing from such a segment */
        tcp_owe_ack(tcp);
    return sent;
}

/* Where a segment with no data lies in the guest's window, also after it has shrunk. */
static uint32_t bare_seq(const struct tcp_sender *sender)
{
    return seq_min(sender->highest, sender->unacknowledged + sender->window);
}

bool tcp_send_serve(struct netstack *stack, struct tcp_connection *tcp)
{
    struct tcp_sender *sender = &tcp->sender;

    if (sender->resend_owed && !resend_first(stack, tcp))
        return false;
    sender->resend_owed = false;

    if (sender->probe_owed && !send_probe(stack, tcp))
        return false;
    sender->probe_owed = false;

    if (!send_unsent(stack, tcp))
        return false;
    read_ahead(stack, tcp);
    if (!send_unsent(stack, tcp))
        return false;
    while (tcp->receiver.acks_owed)
        if (!transmit(stack, tcp, bare_seq(sender), 0, (struct slice){0}))
            return false;
    return true;
}

bool tcp_send_syn(struct netstack *stack, struct tcp_connection *tcp)
{
    struct tcp_sender *sender = &tcp->sender;
    struct tcp_segment segment = {
        .key = tcp->flow.key,
        .seq = sender->unacknowledged,
        .ack = tcp->receiver.next,
        .flags = TH_SYN | TH_ACK,
        .window = UINT16_MAX,
        .mss = stack->link.guest.mtu - TCP_HEADERS_SIZE,
        .shift = sender->shift == TCP_NO_SHIFT ? TCP_NO_SHIFT : TCP_WINDOW_SHIFT,
    };

    if (sender->next != sender->unacknowledged && !tcp->receiver.acks_owed)
        return true;
    if (!tcp_segment_send(stack, &segment))
        return false;
    tcp->receiver.acks_owed = 0;
    advance(stack, tcp, segment.seq + 1);
    return true;
}

/* With an ACK, so that it is also the refusal of a SYN. */
bool tcp_send_reset(struct netstack *stack, struct tcp_connection *tcp)
{
    return tcp_segment_send(stack, &(struct tcp_segment){
                                       .key = tcp->flow.key,
                                       .seq = tcp->sender.highest,
                                       .ack = tcp->receiver.next,
                                       .flags = TH_RST | TH_ACK,
                                   });
}
