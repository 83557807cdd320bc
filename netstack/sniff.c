#include "netstack/sniff.h"

#include <string.h>

#include "netstack/sniff_http.h"
#include "netstack/sniff_http2.h"
#include "netstack/sniff_tls.h"

struct sniffer {
    struct sniff_http *http;   /* once the connection is known to be that */
    struct sniff_http2 *http2; /* the same. It may follow HTTP/1 */
};

enum protocol {
    UNDECIDED,
    HTTP,
    NOT_HTTP,
};

struct sniffer *sniffer_create(void)
{
    return must_alloc(sizeof(struct sniffer));
}

void sniffer_destroy(struct sniffer *sniffer)
{
    if (!sniffer)
        return;
    free(sniffer->http);
    free(sniffer->http2);
    free(sniffer);
}

/*
 * Whatever a lenient server might take for a request is HTTP, to be parsed strictly. An unfinished
 * line is waited for only if it starts as a method does, or other protocols would hang.
 */
static enum protocol classify(const uint8_t *bytes, size_t size)
{
    const uint8_t *end = bytes + size;

    while (bytes < end && (*bytes == '\r' || *bytes == '\n'))
        bytes++;

    const uint8_t *line_end = memchr(bytes, '\n', end - bytes);

    if (memmem(bytes, (line_end ? line_end : end) - bytes, "HTTP/", strlen("HTTP/")))
        return HTTP;
    if (line_end)
        return NOT_HTTP;

    const uint8_t *word = bytes;

    while (word < end && ((*word >= 'A' && *word <= 'Z') || (word > bytes && *word == '-')))
        word++;
    return word == end || (word > bytes && *word == ' ') ? UNDECIDED : NOT_HTTP;
}

static struct sniff_result final_claim(enum net_claim claim)
{
    return (struct sniff_result){.has_claim = true, .claim = claim, .done = true};
}

static struct sniff_result read_some(struct sniffer *sniffer, const uint8_t *bytes, size_t size,
                                     bool ended, char *name)
{
    const size_t preface_size = strlen(HTTP2_PREFACE);

    if (sniffer->http2)
        return sniff_http2_read(sniffer->http2, bytes, size, name);
    if ((!sniffer->http || sniff_http_may_switch(sniffer->http)) &&
        memcmp(bytes, HTTP2_PREFACE, MIN(size, preface_size)) == 0) {
        if (size < preface_size)
            return (struct sniff_result){0};
        sniffer->http2 = sniff_http2_create();
        return (struct sniff_result){.cleared = preface_size};
    }
    if (!sniffer->http && bytes[0] == TLS_HANDSHAKE) {
        enum net_claim claim;

        return sniff_tls(bytes, size, &claim, name) ? final_claim(claim) : (struct sniff_result){0};
    }
    if (!sniffer->http) {
        enum protocol protocol = classify(bytes, size);

        if (protocol == UNDECIDED && (!ended || size == SNIFF_HELD_MAX))
            return (struct sniff_result){0};
        if (protocol != HTTP)
            return final_claim(NET_CLAIM_OTHER);
        sniffer->http = sniff_http_create();
    }
    return sniff_http_read(sniffer->http, bytes, size, name);
}

struct sniff_result sniffer_read(struct sniffer *sniffer, const uint8_t *bytes, size_t size,
                                 bool ended, char name[NET_NAME_SIZE])
{
    name[0] = '\0';

    struct sniff_result result = read_some(sniffer, bytes, size, ended, name);
    bool stuck = !result.cleared && !result.done && (ended || size == SNIFF_HELD_MAX);

    if (stuck || (result.has_claim && result.claim == NET_CLAIM_INVALID)) {
        name[0] = '\0';
        return final_claim(NET_CLAIM_INVALID);
    }
    return result;
}
