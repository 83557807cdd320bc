/*
 * Loss: the retransmission timer (RFC 6298), NewReno (RFC 5681 and 6582) and probes. The link is a
 * queue that loses nothing, so a connection starts with its whole window. Segments are lost only
 * inside the guest, under memory pressure, a firewall or a bridge.
 */
#include "netstack/tcp_connection.h"

#define TIMEOUT_MIN_NS (250 * NS_PER_MS) /* above Linux's longest delay of an ACK */
#define TIMEOUT_MAX_NS (60 * NS_PER_S)
#define BACKOFF_MAX 8
#define UNANSWERED_MAX 15 /* which takes about 9 minutes */
#define DUPLICATE_ACK_THRESHOLD 3

static uint64_t timeout(const struct tcp_recovery *recovery)
{
    uint64_t base = MAX(recovery->round_trip + 4 * recovery->variation, TIMEOUT_MIN_NS);

    if (recovery->wait == TCP_WAIT_SERVER)
        return TIMEOUT_MAX_NS;
    return MIN(base << recovery->backoff, TIMEOUT_MAX_NS);
}

static void measure(struct tcp_recovery *recovery, uint64_t sample)
{
    uint64_t error = MAX(recovery->round_trip, sample) - MIN(recovery->round_trip, sample);

    recovery->variation = recovery->round_trip ? (3 * recovery->variation + error) / 4 : sample / 2;
    recovery->round_trip = recovery->round_trip ? (7 * recovery->round_trip + sample) / 8 : sample;
}

static void note_loss(struct tcp_connection *tcp)
{
    const struct tcp_sender *sender = &tcp->sender;

    tcp->recovery.threshold = MAX((sender->highest - sender->unacknowledged) / 2, 2U * sender->mss);
    tcp->recovery.recovery_seq = sender->highest;
    tcp->recovery.timing = false;
}

static void expire(struct netstack *stack, struct timer *timer)
{
    struct tcp_connection *tcp = container_of(timer, struct tcp_connection, recovery.timer);
    struct tcp_recovery *recovery = &tcp->recovery;

    if (++recovery->unanswered > UNANSWERED_MAX) {
        tcp_abort(stack, tcp, NET_GUEST_RESET);
        return;
    }
    if (recovery->wait == TCP_WAIT_ACK) {
        note_loss(tcp);
        recovery->congestion_window = tcp->sender.mss;
        recovery->recovering = false;
        tcp->sender.next = tcp->sender.unacknowledged;
    } else {
        tcp->sender.probe_owed = true;
    }
    recovery->backoff = MIN(recovery->backoff + 1, BACKOFF_MAX);
    flow_schedule(stack, &tcp->flow);
}

void tcp_recovery_init(struct tcp_connection *tcp)
{
    tcp->recovery.timer.expire = expire;
    tcp->recovery.congestion_window = tcp->recovery.threshold = TCP_WINDOW_MAX;
    tcp->recovery.recovery_seq = tcp->sender.unacknowledged;
}

void tcp_recovery_sent(struct netstack *stack, struct tcp_connection *tcp, uint32_t end)
{
    struct tcp_recovery *recovery = &tcp->recovery;

    if (recovery->timing || !seq_before(tcp->sender.highest, end))
        return;
    recovery->timing = true;
    recovery->timed_seq = end;
    recovery->timed_at = stack->now;
}

static void open_congestion_window(struct tcp_recovery *recovery, uint64_t count, uint64_t mss)
{
    uint64_t window = recovery->congestion_window;

    window += window < recovery->threshold ? MIN(count, 2 * mss) : MAX(count * mss / window, 1);
    recovery->congestion_window = MIN(window, TCP_WINDOW_MAX);
}

void tcp_recovery_acked(struct netstack *stack, struct tcp_connection *tcp, uint32_t count)
{
    struct tcp_recovery *recovery = &tcp->recovery;
    uint32_t ack = tcp->sender.unacknowledged;

    if (recovery->timing && !seq_before(ack, recovery->timed_seq)) {
        measure(recovery, stack->now - recovery->timed_at);
        recovery->timing = false;
    }
    recovery->backoff = recovery->duplicate_acks = 0;
    timer_cancel(&stack->timers, &recovery->timer);

    /* It follows along, or a wrap of the sequence numbers would put it ahead again. */
    recovery->recovery_seq = seq_max(recovery->recovery_seq, ack);
    recovery->recovering &= recovery->recovery_seq != ack;
    tcp->sender.resend_owed = recovery->recovering;
    if (!recovery->recovering)
        open_congestion_window(recovery, count, tcp->sender.mss);
}

void tcp_recovery_duplicate_ack(struct tcp_connection *tcp)
{
    struct tcp_recovery *recovery = &tcp->recovery;

    if (++recovery->duplicate_acks != DUPLICATE_ACK_THRESHOLD ||
        recovery->recovery_seq != tcp->sender.unacknowledged)
        return;
    note_loss(tcp);
    recovery->congestion_window = MIN(recovery->threshold, TCP_WINDOW_MAX);
    recovery->recovering = tcp->sender.resend_owed = true;
}

static enum tcp_wait awaited(const struct tcp_connection *tcp)
{
    const struct tcp_sender *sender = &tcp->sender;
    bool more = sender->held.size || (sender->finished ? !sender->fin_acked : tcp->flow.readable);

    if (sender->next != sender->unacknowledged)
        return TCP_WAIT_ACK;
    if (sender->window == 0 && more)
        return TCP_WAIT_WINDOW;
    return tcp->receiver.finished && !sender->fin_acked ? TCP_WAIT_SERVER : TCP_WAIT_NOTHING;
}

void tcp_recovery_set_timer(struct netstack *stack, struct tcp_connection *tcp)
{
    struct tcp_recovery *recovery = &tcp->recovery;
    enum tcp_wait wait = awaited(tcp);

    if (wait != recovery->wait) {
        recovery->wait = wait;
        recovery->backoff = 0;
        timer_cancel(&stack->timers, &recovery->timer);
    }
    if (wait != TCP_WAIT_NOTHING && !timer_is_set(&recovery->timer))
        stack_set_timer(stack, &recovery->timer, timeout(recovery));
}
