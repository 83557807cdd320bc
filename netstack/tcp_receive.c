/*
 * From the guest to the endpoint. As a rule, bytes go straight from the guest's memory to the
 * socket. They are held in the pool only while the socket is full, the rate is used up, an earlier
 * segment is missing, or a sniffer must see them where the guest can no longer change them.
 */
#include <errno.h>
#include <string.h>

#include "netstack/tcp_connection.h"

#define DUPLICATE_ACKS_MAX 3
/* A small segment's ACK waits this long for a reply to ride on, which saves an interrupt. */
#define ACK_DELAY_NS NS_PER_MS
#define ACK_DELAY_BYTES_MAX 1024
/* After a wait in vain, so that a guest under Nagle's algorithm is seldom held up. */
#define PROMPT_ACKS 255

static void stop_delaying_ack(struct netstack *stack, struct timer *timer)
{
    struct tcp_connection *tcp = container_of(timer, struct tcp_connection, receiver.ack_timer);

    tcp->receiver.prompt_acks = PROMPT_ACKS;
    tcp_owe_ack(tcp);
    flow_schedule(stack, &tcp->flow);
}

static void acknowledge(struct netstack *stack, struct tcp_connection *tcp)
{
    struct tcp_receiver *receiver = &tcp->receiver;

    if (receiver->prompt_acks || timer_is_set(&receiver->ack_timer) ||
        receiver->next - receiver->acknowledged > ACK_DELAY_BYTES_MAX) {
        receiver->prompt_acks -= receiver->prompt_acks > 0;
        tcp_owe_ack(tcp);
    } else {
        stack_set_timer(stack, &receiver->ack_timer, ACK_DELAY_NS);
    }
}

void tcp_receive_init(struct tcp_connection *tcp, const struct tcp_segment *syn)
{
    struct tcp_receiver *receiver = &tcp->receiver;

    receiver->next = receiver->acknowledged = syn->seq + 1;
    receiver->edge = receiver->next + UINT16_MAX;
    receiver->shift = syn->shift == TCP_NO_SHIFT ? 0 : TCP_WINDOW_SHIFT;
    receiver->ack_timer.expire = stop_delaying_ack;
}

/* Returns how many bytes are dealt with. After a failure that is all of them. */
static size_t write_out(struct netstack *stack, struct tcp_connection *tcp, struct slice bytes)
{
    struct flow *flow = &tcp->flow;
    size_t written = 0;

    while (written < bytes.size && flow->writable && !tcp->sender.failed) {
        size_t allowed = rate_allowance(&stack->to_host, bytes.size - written);

        if (allowed == 0) {
            flow_starve(stack, flow);
            break;
        }

        ssize_t result = flow_write(stack, flow, slice_front(slice_after(bytes, written), allowed));

        if (result >= 0)
            written += result;
        else if (result != -EAGAIN)
            tcp->sender.failed = flow->readable = true;
    }
    return tcp->sender.failed ? bytes.size : written;
}

static enum pool_share share_of(const struct tcp_receiver *receiver)
{
    return receiver->sniffer && receiver->held.size < SNIFF_HELD_MAX ? POOL_FOR_GREETINGS
                                                                     : POOL_FOR_UPLOADS;
}

/* Keeps bytes that start `gap` after RCV.NXT. Returns for how many there was room. */
static size_t hold(struct netstack *stack, struct tcp_receiver *receiver, size_t gap,
                   struct slice bytes)
{
    size_t offset = receiver->in_order + gap, before = receiver->held.size;
    size_t size = chain_grow(&stack->pool, &receiver->held, offset + bytes.size,
                             gap ? POOL_FOR_UPLOADS : share_of(receiver));

    if (size <= offset) {
        chain_truncate(&stack->pool, &receiver->held, before);
        return 0;
    }
    bytes = slice_front(bytes, size - offset);
    chain_write(&stack->pool, &receiver->held, offset, bytes);
    return bytes.size;
}

/* Widens `range` over those that it touches, and takes them off the list. */
static void absorb_ranges(struct tcp_receiver *receiver, struct tcp_range *range)
{
    for (unsigned i = receiver->range_count; i--;) {
        struct tcp_range other = receiver->ranges[i];

        if (seq_before(other.end, range->start) || seq_before(range->end, other.start))
            continue;
        range->start = seq_min(range->start, other.start);
        range->end = seq_max(range->end, other.end);
        receiver->ranges[i] = receiver->ranges[--receiver->range_count];
    }
}

static void take_after_gap(struct netstack *stack, struct tcp_receiver *receiver, uint32_t seq,
                           struct slice bytes)
{
    struct tcp_range range = {seq, seq + hold(stack, receiver, seq - receiver->next, bytes)};

    receiver->acks_owed = MIN(receiver->acks_owed + 1, DUPLICATE_ACKS_MAX);
    if (range.start == range.end)
        return;
    absorb_ranges(receiver, &range);
    if (receiver->range_count < TCP_RANGES_MAX)
        receiver->ranges[receiver->range_count++] = range;
}

static void take_in_order(struct netstack *stack, struct tcp_connection *tcp, struct slice bytes)
{
    struct tcp_receiver *receiver = &tcp->receiver;
    bool after_loss = receiver->range_count > 0;

    if (receiver->held.size == 0 && !receiver->sniffer && !tcp->flow.starved) {
        size_t written = write_out(stack, tcp, bytes);

        receiver->next += written;
        bytes = slice_after(bytes, written);
    }

    size_t kept = bytes.size ? hold(stack, receiver, 0, bytes) : 0;
    struct tcp_range range = {receiver->next, receiver->next + kept};

    absorb_ranges(receiver, &range);
    receiver->in_order += range.end - receiver->next;
    receiver->next = range.end;
    receiver->squeezed = kept < bytes.size;
    if (after_loss || receiver->squeezed)
        tcp_owe_ack(tcp);
    else
        acknowledge(stack, tcp);
    if (!receiver->uploader && tcp->flow.sent >= TCP_WINDOW_MIN / 2) {
        receiver->uploader = true;
        stack->tcp.uploaders++;
    }
}

void tcp_receive_segment(struct netstack *stack, struct tcp_connection *tcp,
                         const struct tcp_segment *segment)
{
    struct tcp_receiver *receiver = &tcp->receiver;
    uint32_t seq = seq_max(segment->seq, receiver->next);
    struct slice bytes = slice_after(segment->payload, seq - segment->seq);

    if (receiver->finished) {
        tcp_owe_ack(tcp);
        return;
    }
    bytes = slice_front(bytes, receiver->edge - seq);
    if (seq != receiver->next)
        take_after_gap(stack, receiver, seq, bytes);
    else if (bytes.size)
        take_in_order(stack, tcp, bytes);
    if (bytes.size < segment->payload.size)
        tcp_owe_ack(tcp);

    /* A FIN after a gap is forgotten, and comes again. It needs no room in the window. */
    if (segment->flags & TH_FIN && segment->seq + segment->payload.size == receiver->next) {
        receiver->finished = true;
        receiver->next++;
        receiver->edge = seq_max(receiver->edge, receiver->next);
        chain_truncate(&stack->pool, &receiver->held, receiver->in_order);
        tcp_owe_ack(tcp);
    }
}

/* Shows the sniffer the bytes that it has not cleared, and asks about any name that it finds. */
static void sniff(struct netstack *stack, struct tcp_connection *tcp)
{
    struct tcp_receiver *receiver = &tcp->receiver;
    struct iovec storage[CHAIN_PIECES(SNIFF_HELD_MAX)];
    size_t size = MIN(receiver->in_order, SNIFF_HELD_MAX);
    struct slice view = chain_view(&stack->pool, &receiver->held, 0, size, storage);
    struct net_report report = {.kind = NET_NAME, .id = tcp->flow.id};

    slice_take(&view, stack->scratch, size);

    struct sniff_result result =
        sniffer_read(receiver->sniffer, stack->scratch, size, receiver->finished, report.name);

    receiver->cleared = result.cleared;
    if (result.done) {
        sniffer_destroy(receiver->sniffer);
        receiver->sniffer = NULL;
    }
    if (result.has_claim) {
        receiver->asking = true;
        receiver->condemned = result.claim == NET_CLAIM_INVALID;
        report.claim = result.claim;
        stack_report(stack, &report);
    }
}

/* False once nothing more can be written for now. */
static bool drain(struct netstack *stack, struct tcp_connection *tcp)
{
    struct tcp_receiver *receiver = &tcp->receiver;
    struct iovec storage[CHAIN_PIECES(TCP_WINDOW_MAX)];

    if (receiver->sniffer && !receiver->cleared)
        sniff(stack, tcp);
    if (receiver->asking)
        return false;

    size_t size = MIN(receiver->sniffer ? receiver->cleared : receiver->in_order, TCP_WINDOW_MAX);
    size_t written =
        write_out(stack, tcp, chain_view(&stack->pool, &receiver->held, 0, size, storage));

    chain_consume(&stack->pool, &receiver->held, written);
    receiver->in_order -= written;
    receiver->cleared -= MIN(receiver->cleared, written);
    return written > 0;
}

/* How much it may hold: an even share of the pool, and under a rate limit about 1/4 s. */
static size_t window_limit(const struct netstack *stack, const struct tcp_receiver *receiver)
{
    size_t share = POOL_FOR_UPLOADS * POOL_CHUNK_SIZE / MAX(stack->tcp.uploaders, 1);

    if (!receiver->uploader || receiver->shift == 0)
        return UINT16_MAX;
    if (stack->to_host.bytes_per_second)
        share = MIN(share, stack->to_host.bytes_per_second / 4);
    return MIN(MAX(share, TCP_WINDOW_MIN), TCP_WINDOW_MAX);
}

static size_t window_wanted(const struct netstack *stack, const struct tcp_receiver *receiver)
{
    size_t limit = window_limit(stack, receiver);

    return limit - MIN(limit, receiver->in_order);
}

static void relieve_squeeze(struct netstack *stack, struct tcp_connection *tcp)
{
    struct tcp_receiver *receiver = &tcp->receiver;
    bool direct = !receiver->sniffer && !receiver->held.size && !tcp->flow.starved;

    if (!tcp->flow.writable)
        return;
    if (direct || pool_has_room(&stack->pool, share_of(receiver))) {
        receiver->squeezed = false;
        tcp_owe_ack(tcp);
    } else {
        flow_starve(stack, &tcp->flow);
    }
}

bool tcp_receive_serve(struct netstack *stack, struct tcp_connection *tcp)
{
    struct tcp_receiver *receiver = &tcp->receiver;

    if (receiver->condemned && !receiver->asking)
        return false;
    while (receiver->in_order && !receiver->asking && drain(stack, tcp))
        continue;
    if (receiver->finished && !receiver->in_order && !receiver->shut_down) {
        receiver->shut_down = true;
        if (!tcp->sender.failed)
            tcp->flow.endpoint->ops->shutdown(tcp->flow.endpoint);
    }
    if (receiver->squeezed)
        relieve_squeeze(stack, tcp);

    /* The guest is told at once when its window can be doubled, by a worthwhile amount. */
    size_t window = receiver->edge - receiver->next;

    if (!receiver->finished && !receiver->squeezed &&
        window_wanted(stack, receiver) >= MAX(2 * window, window + TCP_WINDOW_MIN / 2))
        tcp_owe_ack(tcp);
    return true;
}

uint16_t tcp_receive_advertise(struct netstack *stack, struct tcp_connection *tcp)
{
    struct tcp_receiver *receiver = &tcp->receiver;
    size_t wanted = window_wanted(stack, receiver);

    if (receiver->squeezed)
        return 0;
    /* In large steps only: the silly window syndrome (3.8.6.2.2). */
    if (wanted >= receiver->edge - receiver->next + MIN(tcp->sender.mss, TCP_WINDOW_MIN / 2))
        receiver->edge = receiver->next + wanted;
    return (receiver->edge - receiver->next) >> receiver->shift;
}

void tcp_receive_release(struct netstack *stack, struct tcp_connection *tcp)
{
    struct tcp_receiver *receiver = &tcp->receiver;

    stack->tcp.uploaders -= receiver->uploader;
    chain_clear(&stack->pool, &receiver->held);
    timer_cancel(&stack->timers, &receiver->ack_timer);
    sniffer_destroy(receiver->sniffer);
}
