/*
 * The guest is hostile. If it could make the server and us disagree on where a request ends, the
 * next one's headers, secret included, would be stored as a body. So nothing that frames a message
 * is copied: the request line, the lengths and the chunks are written anew from what was parsed.
 */
#include "proxy/requests.h"

#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "proxy/secrets.h"

#define TOKEN "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789!#$%&'*+-.^_`|~"

#define MALFORMED "400 Malformed or ambiguous request"
#define MISDIRECTED "421 Host does not name the server that was dialled"
#define NOT_ALLOWED "405 TRACE and CONNECT are not relayed"

static void add(struct buffer *buffer, const char *text)
{
    buffer_append(buffer, text, strlen(text));
}

/* Empties the buffer, and returns what it had as a string, good until it is next filled. */
static char *take_text(struct buffer *buffer)
{
    buffer_append(buffer, "", 1);
    char *text = buffer_bytes(buffer);

    buffer_drop(buffer, buffer->length);
    return text;
}

static int refuse(struct requests *requests, const char *refusal)
{
    requests->refusal = refusal;
    return -1;
}

static bool is_host(const char *header, const char *host)
{
    size_t length = strcspn(header, ":");
    const char *port = header + length + (header[length] == ':');

    length -= length && header[length - 1] == '.';
    return length == strlen(host) && !strncasecmp(header, host, length) &&
           !port[strspn(port, "0123456789")];
}

static bool names_server(const char *header, const char *host)
{
    return is_host(header, host) ||
           (!strcmp(host, "127.0.0.1") &&
            (is_host(header, "localhost") || is_host(header, "192.168.127.1")));
}

/* Some servers read an underscore as a hyphen. */
static bool is_named(const char *name, const char *first, const char *second)
{
    size_t length = strlen(first);

    return !strncasecmp(name, first, length) && name[length] && strchr("-_", name[length]) &&
           !strcasecmp(name + length + 1, second);
}

static int finish_header(struct requests *requests)
{
    if (!requests->in_value)
        return 0;
    requests->in_value = false;

    const char *name = take_text(&requests->name), *value = text_trim(take_text(&requests->value));
    if (!*name || name[strspn(name, TOKEN)] || strpbrk(value, "\r\n"))
        return refuse(requests, MALFORMED);
    if (is_named(name, "transfer", "encoding"))
        return strcasecmp(value, "chunked") ? refuse(requests, MALFORMED) : 0;
    /* The parser takes this for an unknown encoding, but says so only once the head has left. */
    if (!strncasecmp(name, "transfer-encoding", strlen("transfer-encoding")))
        return refuse(requests, MALFORMED);
    if (is_named(name, "content", "length"))
        return 0;
    if (!strcasecmp(name, "host")) {
        if (!names_server(value, requests->server->host))
            return refuse(requests, MISDIRECTED);
        requests->hosts++;
    }
    add(&requests->head, name);
    add(&requests->head, ": ");
    secrets_fill_header(&requests->head, requests->server, name, value);
    add(&requests->head, "\r\n");
    return 0;
}

static int on_target(http_parser *parser, const char *bytes, size_t size)
{
    buffer_append(&container_of(parser, struct requests, parser)->target, bytes, size);
    return 0;
}

/* These two get trailers as well, which are dropped. */
static int on_name(http_parser *parser, const char *bytes, size_t size)
{
    struct requests *requests = container_of(parser, struct requests, parser);

    if (finish_header(requests) < 0)
        return -1;
    if (!requests->in_body)
        buffer_append(&requests->name, bytes, size);
    return 0;
}

static int on_value(http_parser *parser, const char *bytes, size_t size)
{
    struct requests *requests = container_of(parser, struct requests, parser);

    requests->in_value = !requests->in_body;
    if (requests->in_value)
        buffer_append(&requests->value, bytes, size);
    return 0;
}

static int check_head(struct requests *requests, const char *target)
{
    const http_parser *parser = &requests->parser;

    if (parser->method == HTTP_TRACE || parser->method == HTTP_CONNECT)
        return refuse(requests, NOT_ALLOWED);
    /* A whole URL would name a host of its own. */
    if (requests->hosts != 1 || (*target != '/' && strcmp(target, "*") != 0))
        return refuse(requests, MISDIRECTED);
    if (parser->http_major != 1 || parser->http_minor > 1 || strpbrk(target, "\t\f") ||
        (parser->flags & F_CHUNKED && !parser->http_minor))
        return refuse(requests, MALFORMED);
    return 0;
}

static int on_head(http_parser *parser)
{
    struct requests *requests = container_of(parser, struct requests, parser);
    const char *target = take_text(&requests->target);

    if (finish_header(requests) < 0 || check_head(requests, target) < 0)
        return -1;

    AUTO_FREE char *line = must_format("%s %s HTTP/1.%u\r\n", http_method_str(parser->method),
                                       target, (unsigned)parser->http_minor);
    AUTO_FREE char *length = must_format("Content-Length: %" PRIu64 "\r\n", parser->content_length);
    add(requests->out, line);
    add(requests->out, take_text(&requests->head));
    if (parser->flags & F_CHUNKED)
        add(requests->out, "Transfer-Encoding: chunked\r\n");
    else if (parser->flags & F_CONTENTLENGTH)
        add(requests->out, length);
    add(requests->out, "\r\n");
    requests->hosts = 0;
    requests->any_seen = requests->in_body = true;
    return 0;
}

static int on_body(http_parser *parser, const char *bytes, size_t size)
{
    struct requests *requests = container_of(parser, struct requests, parser);
    AUTO_FREE char *chunk = parser->flags & F_CHUNKED && size ? must_format("%zx\r\n", size) : NULL;

    add(requests->out, chunk ?: "");
    buffer_append(requests->out, bytes, size);
    add(requests->out, chunk ? "\r\n" : "");
    return 0;
}

static int on_end(http_parser *parser)
{
    struct requests *requests = container_of(parser, struct requests, parser);

    if (parser->flags & F_CHUNKED)
        add(requests->out, "0\r\n\r\n");
    requests->in_body = false;
    requests->upgraded = parser->upgrade;
    return 0;
}

void requests_open(struct requests *requests, const struct proxy_connection *server,
                   struct buffer *out)
{
    *requests = (struct requests){.server = server, .out = out};
    http_parser_init(&requests->parser, HTTP_REQUEST);
}

void requests_take(struct requests *requests, const char *bytes, size_t size)
{
    static const http_parser_settings callbacks = {
        .on_url = on_target,
        .on_header_field = on_name,
        .on_header_value = on_value,
        .on_headers_complete = on_head,
        .on_body = on_body,
        .on_message_complete = on_end,
    };
    size_t used = 0;

    if (!requests->upgraded && !requests->refusal)
        used = http_parser_execute(&requests->parser, &callbacks, bytes, size);
    if (HTTP_PARSER_ERRNO(&requests->parser) != HPE_OK) {
        requests->refusal = requests->refusal ?: MALFORMED;
        requests->any_seen = true;
    }
    /* After an upgrade, to a WebSocket say, bytes pass as they are, and none gets a secret. */
    if (requests->upgraded)
        buffer_append(requests->out, bytes + used, size - used);
}

void requests_close(struct requests *requests)
{
    buffer_free(&requests->target);
    buffer_free(&requests->name);
    buffer_free(&requests->value);
    buffer_free(&requests->head);
}
