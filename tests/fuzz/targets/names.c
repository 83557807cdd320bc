/* Where a guest gives a name: DNS, the SNI and Host of its traffic, and requests that get secrets.
 */
#include <ctype.h>
#include <string.h>
#include <sys/param.h>

#include "netstack/dns_message.h"
#include "netstack/sniff_http2.h"
#include "proxy/requests.h"
#include "proxy/secrets.h"
#include "tests/fuzz/fuzz.h"

void fuzz_setup(void)
{
    json_auto_t *secrets = json_pack("[{ssssss}]", "placeholder", "PLACEHOLDER", "value",
                                     FUZZ_SECRET, "host", "good.test");
    secrets_load(secrets);
}

static void check_name(const char *name)
{
    assert(strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789-_.") == strlen(name));
}

/* The next step is the resolver's reply. */
static void answer_query(struct input step, struct input *script)
{
    AUTO_FREE uint8_t *message = input_copy(step);
    struct dns_query query;

    if (!dns_parse_query(message, step.left, &query))
        return;
    assert(query.udp_size <= DNS_UDP_MAX);
    if (!query.rcode)
        check_name(query.name);
    input_step(script, &step);

    AUTO_FREE uint8_t *upstream = input_copy(step), *reply = must_alloc(query.udp_size);
    dns_write_addresses(&(struct writer){reply, 0, query.udp_size}, &query, query.rcode, 1,
                        upstream, query.rcode ? 0 : step.left / sizeof(uint32_t));
    if (!query.rcode)
        dns_write_records(&(struct writer){reply, 0, query.udp_size}, &query, upstream, step.left);
}

/* The bytes arrive in pieces of the size that the step begins with. */
static void sniff(struct input step)
{
    size_t piece = 1 + 8 * input_number(&step, 1), arrived = 0;
    struct sniffer *sniffer = sniffer_create();
    struct sniff_result result = {0};
    bool claimed = false;
    /* Its settings go before any name. */
    bool is_http2 = step.left >= strlen(HTTP2_PREFACE) &&
                    !memcmp(step.at, HTTP2_PREFACE, strlen(HTTP2_PREFACE));
    char name[NET_NAME_SIZE];

    while (step.left && !result.done) {
        arrived = MIN(MIN(arrived + piece, step.left), SNIFF_HELD_MAX);
        AUTO_FREE uint8_t *bytes = input_copy((struct input){step.at, arrived});
        result = sniffer_read(sniffer, bytes, arrived, arrived == step.left, name);
        claimed |= result.has_claim;
        assert(result.cleared <= arrived);
        assert(claimed || ((is_http2 || !result.cleared) && !result.done));
        check_name(name);
        step = (struct input){step.at + result.cleared, step.left - result.cleared};
        arrived -= result.cleared;
    }
    sniffer_destroy(sniffer);
}

static const char *after(const char *at, const char *end, const char *mark)
{
    const char *found = memmem(at, (size_t)(end - at), mark, strlen(mark));

    return found ? found + strlen(mark) : NULL;
}

/* Skips as much of `size` bytes as there is. None of it is a secret. */
static const char *skip_stored(const char *at, const char *end, uint64_t size)
{
    size = MIN(size, (size_t)(end - at));
    assert(!fuzz_shows_secret(at, size));
    return at + size;
}

static const char *skip_chunks(const char *at, const char *end)
{
    for (uint64_t size = 1; size && at < end;) {
        char *digits_end;

        size = strtoull(at, &digits_end, 16);
        assert(digits_end > at && !strncmp(digits_end, "\r\n", 2));
        at = skip_stored(digits_end + 2, end, size);
        assert(!strncmp(at, "\r\n", 2));
        at += 2;
    }
    return at;
}

/* A gullible server, which shares no code with the parser. Returns the end of one request. */
static const char *serve(const char *at, const char *end, bool upgraded)
{
    const char *body = after(at, end, "\r\n\r\n");

    assert(body && !memchr(at, '\0', (size_t)(body - at)));
    skip_stored(at, end, (size_t)(after(at, end, "\r\n") - at));

    AUTO_FREE char *head = must_format("%.*s", (int)(body - at), at);
    for (const char *c = head; *c; c++)
        assert((*c == '\n') == (c > head && c[-1] == '\r') && (*c != '\n' || !isblank(c[1])));

    const char *length = strcasestr(head, "\ncontent-length:");
    const char *coding = strcasestr(head, "\ntransfer-encoding:");
    const char *host = strcasestr(head, "\nhost:");
    assert(host && !strcasestr(host + 1, "\nhost:") && !strncasecmp(host, "\nhost: good.test", 16));
    assert(!length || !coding);
    if (upgraded && strcasestr(head, "\nupgrade:"))
        return end;
    if (coding)
        return skip_chunks(body, end);
    return length ? skip_stored(body, end, strtoull(strchr(length, ':') + 1, NULL, 10)) : body;
}

/* As a server reads what the proxy wrote, it is well formed, with secrets in fields alone. */
static void relay_requests(struct input step)
{
    size_t piece = 1 + 8 * input_number(&step, 1);
    const struct proxy_connection server = {443, "good.test"};
    struct buffer out = {0};
    struct requests requests;

    requests_open(&requests, &server, &out);
    for (size_t at = 0; at < step.left; at += piece)
        requests_take(&requests, (const char *)step.at + at, MIN(piece, step.left - at));
    buffer_append(&out, "", 1);
    for (const char *at = buffer_bytes(&out), *end = at + out.length - 1; at < end;)
        at = serve(at, end, requests.upgraded);
    requests_close(&requests);
    buffer_free(&out);
}

void fuzz_one(struct input *script)
{
    struct input step;
    char letter = input_step(script, &step);

    if (letter == 'q')
        answer_query(step, script);
    else if (letter == 's')
        sniff(step);
    else if (letter == 'p')
        relay_requests(step);
}
