#include "netstack/sniff_http.h"

#include <http_parser.h>
#include <string.h>
#include <strings.h>

#include "netstack/name.h"

#define WEBSOCKET_FINAL 0x80
#define WEBSOCKET_TEXT 1
#define WEBSOCKET_BINARY 2

/* Part of the head of a request. That is parsed in one piece, so nothing is ever split. */
struct text {
    const char *at;
    size_t length;
};

struct sniff_http {
    http_parser parser;
    bool in_message;     /* past the head of a request, and not at its end */
    bool upgrade_asked;  /* by the last request */
    bool reported;       /* `host` */
    bool in_host_header; /* its value is next */
    unsigned host_headers;
    struct text target, host_header;
    char host[NET_NAME_SIZE];
};

static int on_target(http_parser *parser, const char *at, size_t length)
{
    container_of(parser, struct sniff_http, parser)->target = (struct text){at, length};
    return 0;
}

static int on_field(http_parser *parser, const char *at, size_t length)
{
    struct sniff_http *http = container_of(parser, struct sniff_http, parser);

    http->in_host_header = length == strlen("host") && strncasecmp(at, "host", length) == 0;
    http->host_headers += http->in_host_header;
    return memchr(at, ' ', length) != NULL; /* servers differ on what "Host :" is */
}

static int on_value(http_parser *parser, const char *at, size_t length)
{
    struct sniff_http *http = container_of(parser, struct sniff_http, parser);

    if (http->in_host_header)
        http->host_header = (struct text){at, length};
    return 0;
}

static int on_message_end(http_parser *parser)
{
    container_of(parser, struct sniff_http, parser)->in_message = false;
    http_parser_pause(parser, 1);
    return 0;
}

/* host[:port], as a name. An IPv6 literal is none: the guest has no way to dial one. */
static bool read_authority(struct text text, char *name)
{
    while (text.length && (text.at[text.length - 1] == ' ' || text.at[text.length - 1] == '\t'))
        text.length--;

    size_t length = text.length;

    while (length && text.at[length - 1] >= '0' && text.at[length - 1] <= '9')
        length--;
    length = length && text.at[length - 1] == ':' ? length - 1 : text.length;
    return name_normalize(name, text.at, length);
}

/* A server goes by a host in the target, if there is one (RFC 9112, 3.2.2). Both must agree. */
static bool read_host(const struct sniff_http *http, char *name)
{
    struct text target = http->target;
    struct http_parser_url url;
    char target_name[NET_NAME_SIZE];

    name[0] = '\0';
    if (http->host_headers > 1 || !target.length ||
        (http->host_header.length && !read_authority(http->host_header, name)))
        return false;
    if (target.at[0] == '/' || (target.length == 1 && target.at[0] == '*'))
        return true;
    http_parser_url_init(&url);
    if (target.length > UINT16_MAX ||
        http_parser_parse_url(target.at, target.length, http->parser.method == HTTP_CONNECT, &url))
        return false;
    return name_normalize(target_name, target.at + url.field_data[UF_HOST].off,
                          url.field_data[UF_HOST].len) &&
           strcmp(target_name, name) == 0;
}

static bool parse(struct sniff_http *http, const http_parser_settings *settings,
                  const uint8_t *bytes, size_t size, size_t *parsed)
{
    http_parser_pause(&http->parser, 0);
    *parsed = http_parser_execute(&http->parser, settings, (const char *)bytes, size);
    return http->parser.http_errno == HPE_OK || http->parser.http_errno == HPE_PAUSED;
}

/*
 * The size of the head, or 0 if it is unfinished. Servers disagree on folded lines and on a CR or
 * an LF by itself, so with any of those it is not `plain`.
 */
static size_t measure_head(const uint8_t *bytes, size_t size, bool *plain)
{
    bool begun = false;

    *plain = true;
    for (size_t i = 0, line = 0; i < size && *plain; i++) {
        bool after_cr = i > 0 && bytes[i - 1] == '\r';

        *plain =
            after_cr == (bytes[i] == '\n') && !(i == line && (bytes[i] == ' ' || bytes[i] == '\t'));
        if (!*plain || bytes[i] != '\n')
            continue;
        if (i - line == 1 && begun)
            return i + 1;
        begun |= i - line > 1;
        line = i + 1;
    }
    return 0;
}

static const struct sniff_result invalid = {.has_claim = true, .claim = NET_CLAIM_INVALID};

static struct sniff_result read_head(struct sniff_http *http, const uint8_t *bytes, size_t size,
                                     char *name)
{
    static const http_parser_settings settings = {
        .on_url = on_target,
        .on_header_field = on_field,
        .on_header_value = on_value,
        .on_message_complete = on_message_end,
    };
    struct sniff_result result = {.claim = NET_CLAIM_HTTP};
    bool plain;

    /* Some clients end a body with an empty line, which is no start of another request. */
    if (size >= 2 && memcmp(bytes, "\r\n", 2) == 0 && http->reported)
        return (struct sniff_result){.cleared = 2};
    size = measure_head(bytes, size, &plain);
    if (size == 0)
        return plain ? result : invalid;

    http->in_message = true;
    http->host_headers = 0;
    http->target = http->host_header = (struct text){0};
    http_parser_init(&http->parser, HTTP_REQUEST);
    if (!parse(http, &settings, bytes, size, &result.cleared) || result.cleared != size ||
        !read_host(http, name))
        return invalid;
    http->upgrade_asked = http->parser.upgrade && http->parser.method != HTTP_CONNECT;
    result.has_claim = !http->reported || strcmp(name, http->host) != 0;
    http->reported = true;
    memcpy(http->host, name, sizeof(http->host));
    return result;
}

struct sniff_http *sniff_http_create(void)
{
    return must_alloc(sizeof(struct sniff_http));
}

struct sniff_result sniff_http_read(struct sniff_http *http, const uint8_t *bytes, size_t size,
                                    char name[NET_NAME_SIZE])
{
    static const http_parser_settings settings = {.on_message_complete = on_message_end};
    struct sniff_result result = {0};

    if (http->in_message)
        return parse(http, &settings, bytes, size, &result.cleared) ? result : invalid;
    /* Had the server declined the upgrade, it would hang up on a frame: no method starts so. */
    if (http->upgrade_asked &&
        (bytes[0] & WEBSOCKET_FINAL || bytes[0] == WEBSOCKET_TEXT || bytes[0] == WEBSOCKET_BINARY))
        return (struct sniff_result){.done = true};
    return read_head(http, bytes, size, name);
}
