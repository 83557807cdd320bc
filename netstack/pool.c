#include "netstack/pool.h"

#include <assert.h>
#include <sys/mman.h>

static uint8_t *chunk_memory(const struct pool *pool, uint16_t chunk)
{
    return pool->memory + (chunk - 1) * POOL_CHUNK_SIZE;
}

static bool map_memory(struct pool *pool)
{
    void *memory = mmap(NULL, POOL_SIZE, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

    if (memory == MAP_FAILED)
        return false;
    /* One small reply must not cost 2 MiB. */
    madvise(memory, POOL_SIZE, MADV_NOHUGEPAGE);
    pool->memory = memory;
    pool->next = must_alloc((POOL_CHUNKS + 1) * sizeof(*pool->next));
    return true;
}

static uint16_t pop(struct pool *pool, uint16_t *list)
{
    uint16_t chunk = *list;

    *list = pool->next[chunk];
    return chunk;
}

static void push(struct pool *pool, uint16_t *list, uint16_t chunk)
{
    pool->next[chunk] = *list;
    *list = chunk;
}

static uint16_t take_chunk(struct pool *pool)
{
    pool->used++;
    if (pool->warm)
        return pop(pool, &pool->warm);
    return pool->cold ? pop(pool, &pool->cold) : (uint16_t)++pool->ever_used;
}

void pool_destroy(struct pool *pool)
{
    assert(pool->used == 0);
    if (pool->memory)
        munmap(pool->memory, POOL_SIZE);
    free(pool->next);
}

void pool_trim(struct pool *pool)
{
    while (pool->warm) {
        uint16_t chunk = pop(pool, &pool->warm);

        madvise(chunk_memory(pool, chunk), POOL_CHUNK_SIZE, MADV_DONTNEED);
        push(pool, &pool->cold, chunk);
    }
}

static size_t chunks_for(const struct chain *chain, size_t size)
{
    return size ? howmany(chain->start + size, POOL_CHUNK_SIZE) : 0;
}

static uint16_t nth_chunk(const struct pool *pool, const struct chain *chain, size_t n)
{
    uint16_t chunk = chain->first;

    while (n--)
        chunk = pool->next[chunk];
    return chunk;
}

size_t chain_grow(struct pool *pool, struct chain *chain, size_t size, enum pool_share share)
{
    size_t chunks = chunks_for(chain, chain->size);

    if (size <= chain->size || (!pool->memory && !map_memory(pool)))
        return chain->size;
    for (; chunks < chunks_for(chain, size) && pool_has_room(pool, share); chunks++) {
        uint16_t chunk = take_chunk(pool);

        *(chunks ? &pool->next[chain->last] : &chain->first) = chunk;
        chain->last = chunk;
    }
    chain->size = MIN(size, chunks * POOL_CHUNK_SIZE - chain->start);
    return chain->size;
}

/* The chunks keep their order on the free list, so the next chain gets the same cache lines. */
void chain_truncate(struct pool *pool, struct chain *chain, size_t size)
{
    size_t kept = chunks_for(chain, size), freed = chunks_for(chain, chain->size) - kept;

    assert(size <= chain->size);
    if (freed) {
        pool->next[chain->last] = pool->warm;
        chain->last = kept ? nth_chunk(pool, chain, kept - 1) : 0;
        pool->warm = kept ? pool->next[chain->last] : chain->first;
        pool->used -= freed;
    }
    chain->size = size;
    if (size == 0)
        *chain = (struct chain){0};
}

void chain_consume(struct pool *pool, struct chain *chain, size_t size)
{
    size_t start = chain->start + size;

    assert(size <= chain->size);
    if (size == chain->size) {
        chain_clear(pool, chain);
        return;
    }
    for (; start >= POOL_CHUNK_SIZE; start -= POOL_CHUNK_SIZE) {
        push(pool, &pool->warm, pop(pool, &chain->first));
        pool->used--;
    }
    chain->start = start;
    chain->size -= size;
}

struct slice chain_view(const struct pool *pool, const struct chain *chain, size_t offset,
                        size_t size, struct iovec *storage)
{
    struct slice view = {storage, (chain->start + offset) % POOL_CHUNK_SIZE, size};

    assert(offset + size <= chain->size);
    if (size == 0)
        return view;

    uint16_t chunk = nth_chunk(pool, chain, (chain->start + offset) / POOL_CHUNK_SIZE);

    for (size_t i = 0; i < howmany(view.offset + size, POOL_CHUNK_SIZE); i++) {
        storage[i] = (struct iovec){chunk_memory(pool, chunk), POOL_CHUNK_SIZE};
        chunk = pool->next[chunk];
    }
    return view;
}

void chain_write(const struct pool *pool, const struct chain *chain, size_t offset,
                 struct slice bytes)
{
    struct iovec storage[CHAIN_PIECES(CHAIN_PACKET_MAX)];

    assert(bytes.size <= CHAIN_PACKET_MAX);

    struct slice view = chain_view(pool, chain, offset, bytes.size, storage);

    for (struct iovec piece; slice_next(&view, &piece);)
        slice_take(&bytes, piece.iov_base, piece.iov_len);
}

bool chain_push_packet(struct pool *pool, struct chain *chain, struct slice head, struct slice body,
                       enum pool_share share)
{
    uint32_t size = head.size + body.size;
    size_t at = chain->size, end = at + sizeof(size) + size;

    if (chain_grow(pool, chain, end, share) < end) {
        chain_truncate(pool, chain, at);
        return false;
    }
    chain_write(pool, chain, at, SLICE(&size, sizeof(size)));
    chain_write(pool, chain, at + sizeof(size), head);
    chain_write(pool, chain, end - body.size, body);
    return true;
}

static uint32_t first_packet_size(const struct pool *pool, const struct chain *chain)
{
    uint32_t size = 0;
    struct iovec storage[CHAIN_PIECES(sizeof(size))];
    struct slice view = chain_view(pool, chain, 0, sizeof(size), storage);

    slice_take(&view, &size, sizeof(size));
    return size;
}

struct slice chain_first_packet(const struct pool *pool, const struct chain *chain,
                                struct iovec *storage)
{
    return chain_view(pool, chain, sizeof(uint32_t), first_packet_size(pool, chain), storage);
}

void chain_pop_packet(struct pool *pool, struct chain *chain)
{
    chain_consume(pool, chain, sizeof(uint32_t) + first_packet_size(pool, chain));
}
