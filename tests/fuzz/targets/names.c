/* Where a guest gives a name: DNS, the SNI and Host of its traffic, and requests that get secrets.
 */
#include <string.h>
#include <sys/param.h>

#include "netstack/dns_message.h"
#include "netstack/sniff.h"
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
    char name[NET_NAME_SIZE];

    while (step.left && !result.done) {
        arrived = MIN(MIN(arrived + piece, step.left), SNIFF_HELD_MAX);
        AUTO_FREE uint8_t *bytes = input_copy((struct input){step.at, arrived});
        result = sniffer_read(sniffer, bytes, arrived, arrived == step.left, name);
        claimed |= result.has_claim;
        assert(result.cleared <= arrived && (claimed || (!result.cleared && !result.done)));
        check_name(name);
        step = (struct input){step.at + result.cleared, step.left - result.cleared};
        arrived -= result.cleared;
    }
    sniffer_destroy(sniffer);
}

static int has_no_secret(http_parser *parser, const char *bytes, size_t size)
{
    (void)parser;
    assert(!fuzz_shows_secret(bytes, size));
    return 0;
}

/* As the server reads what the proxy wrote, it is well formed, with secrets in values alone. */
static void relay_requests(struct input step)
{
    static const http_parser_settings server_reads = {
        .on_url = has_no_secret, .on_header_field = has_no_secret, .on_body = has_no_secret};
    size_t piece = 1 + 8 * input_number(&step, 1);
    const struct proxy_connection server = {443, "good.test"};
    struct buffer out = {0};
    struct requests requests;
    http_parser parser;

    requests_open(&requests, &server, &out);
    for (size_t at = 0; at < step.left; at += piece)
        requests_take(&requests, (const char *)step.at + at, MIN(piece, step.left - at));
    http_parser_init(&parser, HTTP_REQUEST);
    if (out.length) {
        size_t used = http_parser_execute(&parser, &server_reads, buffer_bytes(&out), out.length);
        assert(parser.http_errno == HPE_OK || parser.http_errno == HPE_CLOSED_CONNECTION ||
               requests.upgraded);
        assert(parser.http_errno ||
               !fuzz_shows_secret(buffer_bytes(&out) + used, out.length - used));
    }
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
