#include "netstack/dns_stream.h"

#include <arpa/inet.h>
#include <errno.h>

#include "netstack/stack.h"
#include "netstack/wire.h"

#define LENGTH_SIZE 2

struct dns_stream {
    struct endpoint endpoint;
    struct netstack *stack;
    struct flow *flow;
    bool answering; /* from a whole query until its reply has been read */
    bool ended;
    struct chain reply;
    size_t query_size;
    uint8_t query[LENGTH_SIZE + DNS_STREAM_QUERY_MAX];
};

static struct dns_stream *stream_of(struct endpoint *endpoint)
{
    return container_of(endpoint, struct dns_stream, endpoint);
}

static void wake(struct dns_stream *stream, unsigned events)
{
    netstack_wake(stream->stack, stream->flow->id, events);
}

static ssize_t stream_read(struct endpoint *endpoint, const struct iovec *iov, unsigned count)
{
    struct dns_stream *stream = stream_of(endpoint);
    struct pool *pool = &stream->stack->pool;
    struct iovec storage[CHAIN_PIECES(POOL_CHUNK_SIZE)];
    size_t size = MIN(MIN(iov->iov_len, POOL_CHUNK_SIZE), stream->reply.size);
    struct slice piece = chain_view(pool, &stream->reply, 0, size, storage);

    (void)count;
    if (size == 0)
        return stream->ended && !stream->answering ? 0 : -EAGAIN;
    slice_take(&piece, iov->iov_base, size);
    chain_consume(pool, &stream->reply, size);
    if (stream->reply.size == 0) {
        stream->answering = false;
        wake(stream, ENDPOINT_WRITABLE);
    }
    return (ssize_t)size;
}

/* How long the query is with its length field, as far as that is known yet. */
static size_t expected_size(const struct dns_stream *stream)
{
    struct reader query = {.at = stream->query, .left = stream->query_size};

    return LENGTH_SIZE + read_number(&query, LENGTH_SIZE);
}

static ssize_t stream_write(struct endpoint *endpoint, const struct iovec *iov, unsigned count)
{
    struct dns_stream *stream = stream_of(endpoint);
    size_t size = MIN(iov->iov_len, expected_size(stream) - stream->query_size);

    (void)count;
    if (stream->answering)
        return -EAGAIN;
    memcpy(stream->query + stream->query_size, iov->iov_base, size);
    stream->query_size += size;

    bool valid = expected_size(stream) <= sizeof(stream->query);

    if (stream->query_size == expected_size(stream)) {
        stream->answering = true;
        valid = dns_input(stream->stack, &stream->flow->key,
                          SLICE(stream->query + LENGTH_SIZE, stream->query_size - LENGTH_SIZE));
        stream->query_size = 0;
    }
    if (valid)
        return (ssize_t)size;
    stack_count_malformed(stream->stack);
    return -EPROTO;
}

static void stream_shutdown(struct endpoint *endpoint)
{
    stream_of(endpoint)->ended = true;
    wake(stream_of(endpoint), ENDPOINT_READABLE);
}

static void stream_close(struct endpoint *endpoint)
{
    struct dns_stream *stream = stream_of(endpoint);

    chain_clear(&stream->stack->pool, &stream->reply);
    free(stream);
}

struct endpoint *dns_stream_open(struct netstack *stack, struct flow *flow)
{
    static const struct endpoint_ops ops = {stream_read, stream_write, stream_shutdown,
                                            stream_close};
    struct dns_stream *stream = must_alloc(sizeof(*stream));

    stream->endpoint.ops = &ops;
    stream->stack = stack;
    stream->flow = flow;
    return &stream->endpoint;
}

void dns_stream_reply(struct endpoint *endpoint, const void *message, size_t size)
{
    struct dns_stream *stream = stream_of(endpoint);
    struct pool *pool = &stream->stack->pool;
    uint16_t length = htons(size);

    chain_clear(pool, &stream->reply);
    if (chain_grow(pool, &stream->reply, LENGTH_SIZE + size, POOL_FOR_GREETINGS) ==
        LENGTH_SIZE + size) {
        chain_write(pool, &stream->reply, 0, SLICE(&length, LENGTH_SIZE));
        chain_write(pool, &stream->reply, LENGTH_SIZE, SLICE(message, size));
    } else {
        /* A resolver asks again when its connection closes. */
        chain_clear(pool, &stream->reply);
        stream->ended = true;
        stream->answering = false;
    }
    wake(stream, ENDPOINT_READABLE);
}
