/*
 * Frames are those of RFC 9113. The ones that concern the whole connection go before any name: a
 * client may wait for the server's settings before its first request, and they reach no site.
 */
#include "netstack/sniff_http2.h"

#include <string.h>

#include "netstack/hpack.h"

#define FRAME_HEAD_SIZE 9
#define PRIORITY_SIZE 5

#define TYPE_DATA 0
#define TYPE_HEADERS 1
#define TYPE_PUSH_PROMISE 5
#define TYPE_CONTINUATION 9

#define FLAG_END_HEADERS 0x04
#define FLAG_PADDED 0x08
#define FLAG_PRIORITY 0x20

struct sniff_http2 {
    struct hpack table;
    size_t frame_left;    /* bytes that are not looked at */
    uint32_t last_stream; /* the newest request's */
    const char *reported; /* in the table, or no_host; NULL before the first request */
};

struct frame {
    size_t size; /* of the payload */
    uint8_t type, flags;
    uint32_t stream;
};

/* A header block, put together from its frames. */
struct block {
    uint8_t bytes[SNIFF_HELD_MAX];
    size_t size, size_of_frames;
};

enum progress {
    UNFINISHED,
    INVALID,
    WHOLE,
};

static const char no_host[] = "";
static const struct sniff_result invalid = {.has_claim = true, .claim = NET_CLAIM_INVALID};

static struct frame frame_at(const uint8_t *head)
{
    return (struct frame){
        .size = (size_t)head[0] << 16 | head[1] << 8 | head[2],
        .type = head[3],
        .flags = head[4],
        .stream = (uint32_t)(head[5] & 0x7f) << 24 | head[6] << 16 | head[7] << 8 | head[8],
    };
}

/* Without the padding and the priority that a HEADERS frame may have around it (6.2). */
static bool add_fragment(struct block *block, const struct frame *frame, const uint8_t *payload)
{
    size_t before = 0, after = 0;

    if (frame->type == TYPE_HEADERS && frame->flags & FLAG_PADDED) {
        before = 1;
        after = frame->size ? payload[0] : 0;
    }
    if (frame->type == TYPE_HEADERS && frame->flags & FLAG_PRIORITY)
        before += PRIORITY_SIZE;
    if (before + after > frame->size)
        return false;
    memcpy(block->bytes + block->size, payload + before, frame->size - before - after);
    block->size += frame->size - before - after;
    return true;
}

/* The bytes begin with a HEADERS frame, which only its own CONTINUATIONs may follow (4.3). */
static enum progress gather(struct block *block, const uint8_t *bytes, size_t size)
{
    uint32_t stream = frame_at(bytes).stream;

    block->size = 0;
    for (size_t at = 0; size - at >= FRAME_HEAD_SIZE;) {
        struct frame frame = frame_at(bytes + at);

        if (at > 0 && (frame.type != TYPE_CONTINUATION || frame.stream != stream))
            return INVALID;
        at += FRAME_HEAD_SIZE;
        if (frame.size > size - at)
            break;
        if (!add_fragment(block, &frame, bytes + at))
            return INVALID;
        at += frame.size;
        block->size_of_frames = at;
        if (frame.flags & FLAG_END_HEADERS)
            return WHOLE;
    }
    return UNFINISHED;
}

static struct sniff_result read_headers(struct sniff_http2 *http2, const uint8_t *bytes,
                                        size_t size, char *name)
{
    uint32_t stream = frame_at(bytes).stream;
    bool is_request = stream > http2->last_stream; /* or else its trailers */
    struct block block;
    const char *host;

    enum progress progress = gather(&block, bytes, size);
    if (progress == UNFINISHED)
        return (struct sniff_result){0};
    if (progress == INVALID || !stream ||
        !hpack_read_host(&http2->table, block.bytes, block.size, &host))
        return invalid;
    host = host ?: is_request ? no_host : http2->reported;
    memcpy(name, host, strlen(host) + 1);

    bool is_news = host != http2->reported;
    http2->reported = host;
    http2->last_stream = MAX(http2->last_stream, stream);
    return (struct sniff_result){
        .cleared = block.size_of_frames, .has_claim = is_news, .claim = NET_CLAIM_HTTP};
}

static bool is_out_of_place(const struct sniff_http2 *http2, const struct frame *frame)
{
    return frame->type == TYPE_PUSH_PROMISE || frame->type == TYPE_CONTINUATION ||
           (frame->type == TYPE_DATA && !http2->reported);
}

struct sniff_http2 *sniff_http2_create(void)
{
    return must_alloc(sizeof(struct sniff_http2));
}

/* A frame that needs a verdict is read only once all before it has gone. */
struct sniff_result sniff_http2_read(struct sniff_http2 *http2, const uint8_t *bytes, size_t size,
                                     char name[NET_NAME_SIZE])
{
    for (size_t used = 0;;) {
        size_t skipped = MIN(http2->frame_left, size - used);

        http2->frame_left -= skipped;
        used += skipped;
        if (size - used < FRAME_HEAD_SIZE)
            return (struct sniff_result){.cleared = used};

        struct frame frame = frame_at(bytes + used);
        if (frame.type != TYPE_HEADERS && !is_out_of_place(http2, &frame))
            http2->frame_left = FRAME_HEAD_SIZE + frame.size;
        else if (used)
            return (struct sniff_result){.cleared = used};
        else
            return frame.type == TYPE_HEADERS ? read_headers(http2, bytes, size, name) : invalid;
    }
}
