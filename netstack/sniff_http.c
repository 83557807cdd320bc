#include "netstack/sniff_http.h"

#include <string.h>

#include "netstack/http1.h"
#include "netstack/name.h"

#define WEBSOCKET_FINAL 0x80
#define WEBSOCKET_TEXT 1
#define WEBSOCKET_BINARY 2

struct sniff_http {
    struct http1_parser parser;
    bool upgrade_asked; /* by the last request */
    bool reported;      /* `host` */
    char host[NET_NAME_SIZE];
};

static const struct sniff_result invalid = {.has_claim = true, .claim = NET_CLAIM_INVALID};

static bool read_authority(struct http1_text text, char *name)
{
    return name_of_authority(name, text.at, text.length);
}

/* What lies between a URL's scheme and its path, or nothing. With a user in it, it is no name. */
static struct http1_text authority_of(struct http1_text url)
{
    static const char *const schemes[] = {"http://", "https://", "ws://", "wss://", "ftp://"};

    for (size_t i = 0; i < ARRAY_SIZE(schemes); i++) {
        size_t start = strlen(schemes[i]), end = start;

        if (!http1_text_is((struct http1_text){url.at, MIN(start, url.length)}, schemes[i]))
            continue;
        while (end < url.length && url.at[end] != '/')
            end++;
        return (struct http1_text){url.at + start, end - start};
    }
    return (struct http1_text){url.at, 0};
}

/* A server goes by a host in the target, if there is one (RFC 9112, 3.2.2). Both must agree. */
static bool read_host(const struct http1_head *head, char *name)
{
    struct http1_text target = head->target;
    char target_name[NET_NAME_SIZE];

    name[0] = '\0';
    if (head->host_count > 1 || (head->host.length && !read_authority(head->host, name)))
        return false;
    if (!http1_text_is(head->method, "CONNECT")) {
        if (target.at[0] == '/' || http1_text_is(target, "*"))
            return true;
        target = authority_of(target);
    }
    return read_authority(target, target_name) && strcmp(target_name, name) == 0;
}

static struct sniff_result claim_host(struct sniff_http *http, const struct http1_head *head,
                                      size_t cleared, char *name)
{
    struct sniff_result result = {.cleared = cleared, .claim = NET_CLAIM_HTTP};

    if (!read_host(head, name))
        return invalid;
    http->upgrade_asked = head->asks_upgrade && !http1_text_is(head->method, "CONNECT");
    result.has_claim = !http->reported || strcmp(name, http->host) != 0;
    http->reported = true;
    memcpy(http->host, name, sizeof(http->host));
    return result;
}

struct sniff_http *sniff_http_create(void)
{
    return must_alloc(sizeof(struct sniff_http));
}

bool sniff_http_may_switch(const struct sniff_http *http)
{
    return http->upgrade_asked && http->parser.state == HTTP1_BETWEEN_REQUESTS;
}

struct sniff_result sniff_http_read(struct sniff_http *http, const uint8_t *bytes, size_t size,
                                    char name[NET_NAME_SIZE])
{
    /* Had the server declined the upgrade, it would hang up on a frame: no method starts so. */
    if (sniff_http_may_switch(http) &&
        (bytes[0] & WEBSOCKET_FINAL || bytes[0] == WEBSOCKET_TEXT || bytes[0] == WEBSOCKET_BINARY))
        return (struct sniff_result){.done = true};

    for (size_t used = 0;;) {
        struct http1_piece piece =
            http1_read(&http->parser, (const char *)bytes + used, size - used);

        used += piece.size;
        if (piece.kind == HTTP1_INVALID)
            return invalid;
        if (piece.kind == HTTP1_HEAD)
            return claim_host(http, &piece.head, used, name);
        /* Not even an empty line goes before the first name. */
        if (piece.kind == HTTP1_UNFINISHED || piece.ends_request)
            return (struct sniff_result){.cleared = http->reported ? used : 0};
    }
}
