/* Names in TLS and HTTP, through a whole connection: what is reported, and what the server gets. */
#include <stdio.h>

#include "netstack/hpack.h"
#include "netstack/sniff_http2.h"
#include "tests/net/expect.h"

#define GET(host) "GET / HTTP/1.1\r\nHost: " host "\r\n\r\n"

static struct packet guest;
static struct server server;
static uint8_t hello[16384];

static void reconnect(void)
{
    rig_stop();
    server_free(&server);
    start_rig(NULL);
    guest = tcp_from(4000);
    establish(&guest, &server, NET_CHECK_NAME);
}

/*
 * Sends the bytes in pieces of `step`, passing every claim, and describes what was claimed, as in
 * "http:a.test@0 invalid@35": after the @ is how many bytes the server had by then.
 */
static const char *claims(const uint8_t *bytes, size_t size, size_t step)
{
    static const char *const kinds[] = {"tls:", "http:", "other", "invalid"};
    static char text[1024];
    int length = 0;

    reconnect();
    text[0] = text[1] = '\0';
    for (size_t at = 0; at <= size && !server.closed; at += at < size ? MIN(step, size - at) : 1) {
        send_segment(&guest, TH_ACK | (at == size ? TH_FIN : 0), bytes + at, MIN(step, size - at));
        for (struct net_report report; rig_take_report(&report) && report.kind == NET_NAME;) {
            length += snprintf(text + length, sizeof(text) - length, " %s%s@%zu",
                               kinds[report.claim], report.name, server.from_guest.length);
            order(NET_PASS, report.id);
        }
    }
    assert_int_equal(server.closed, strstr(text, "invalid") != NULL);
    if (!server.closed)
        expect_bytes(&server.from_guest, bytes, size);
    return text + 1;
}

static void expect_claims(const uint8_t *bytes, size_t size, const char *expected)
{
    assert_string_equal(claims(bytes, size, size), expected);
    assert_string_equal(claims(bytes, size, 1), expected);
    assert_string_equal(claims(bytes, size, 7), expected);
}

static size_t make_hello(const char *first, const char *second, size_t record_size)
{
    return packet_client_hello(hello, (const char *[]){first, second, NULL}, record_size);
}

TEST(the_server_name_is_found_however_the_hello_is_cut)
{
    for (size_t record_size = 1; record_size < 100; record_size += 3)
        expect_claims(hello, make_hello("Www.A.test.", NULL, record_size), "tls:www.a.test@0");
    expect_claims(hello, make_hello(NULL, NULL, 512), "tls:@0");
    expect_claims(hello, make_hello("a.test", NULL, 512) + 100, "tls:a.test@0");
}

TEST(a_hello_with_two_names_an_odd_one_or_no_end_is_invalid)
{
    const char *odd[] = {"", ".", "a..test", "a.test..", "a test", "\xc3\xa9.test", "a.test:443"};

    expect_claims(hello, make_hello("a.test", "b.test", 512), "invalid@0");
    for (size_t i = 0; i < ARRAY_SIZE(odd); i++)
        expect_claims(hello, make_hello(odd[i], NULL, 512), "invalid@0");
    for (size_t size = make_hello("a.test", NULL, 40) - 1; size > 0; size--)
        assert_string_equal(claims(hello, size, size), "invalid@0");
}

TEST(nothing_reaches_the_server_before_the_pass_but_its_own_bytes_flow)
{
    reconnect();
    send_segment(&guest, TH_ACK, hello, make_hello("a.test", NULL, 512));
    send_segment(&guest, TH_ACK | TH_FIN, TEXT("early data"));

    uint32_t id = expect_report(NET_NAME).id;

    expect_segment(&guest, TH_ACK);
    rig_serve(&server, TEXT("banner"));
    assert_int_equal(expect_segment(&guest, TH_ACK).size, 6);
    order(NET_DROP, id);
    expect_segment(&guest, TH_RST | TH_ACK);
    assert_true(server.writes == 0 && !server.shut_down);
}

TEST(a_retransmission_cannot_change_a_name_that_was_judged)
{
    reconnect();

    struct packet again = guest;

    send_segment(&guest, TH_ACK, TEXT(GET("a.test")));
    send_segment(&again, TH_ACK, TEXT(GET("b.test") "\r\n"));
    order(NET_PASS, expect_report(NET_NAME).id);
    expect_bytes(&server.from_guest, TEXT(GET("a.test") "\r\n"));
}

TEST(each_change_of_host_is_reported_before_its_request_goes)
{
    expect_claims(TEXT(GET("A.test:8080 ") GET("a.test") GET("b.test") GET("10.0.0.1:80")),
                  "http:a.test@0 http:b.test@70 http:10.0.0.1@102");
    expect_claims(TEXT("\r\nGET / HTTP/1.0\r\n\r\n"), "http:@0");
    expect_claims(TEXT("GET http://A.test:81/ HTTP/1.1\r\nhOsT:a.test\r\n\r\n"), "http:a.test@0");
    expect_claims(TEXT("CONNECT a.test:1 HTTP/1.1\r\nHost: a.test\r\n\r\n"), "http:a.test@0");
    expect_claims(TEXT("OPTIONS * HTTP/1.1\r\nHost: a.test\r\nHosts: b\r\n\r\n"), "http:a.test@0");
}

TEST(bodies_are_skipped_by_their_framing)
{
    expect_claims(TEXT("POST / HTTP/1.1\r\nHost: a.test\r\nContent-Length: 32\r\n\r\n" GET("x.test")
                           GET("b.test")),
                  "http:a.test@0 http:b.test@85");
    expect_claims(TEXT("POST / HTTP/1.1\r\nHost: a.test\r\nTransfer-Encoding: chunked\r\n\r\n"
                       "20\r\n" GET("x.test") "\r\n0\r\nSum: 1\r\n\r\n" GET("b.test")),
                  "http:a.test@0 http:b.test@112");
}

TEST(a_request_that_a_server_could_read_differently_is_invalid)
{
    const char *requests[] = {
        GET("a.test\r\nHost: b.test"),
        GET("a.test\r\nHost : b.test"),
        GET("a.test\r\n b.test"),
        GET("a.test\r\nX: 1\nHost: b.test"),
        GET("a.test\r\nX: 1\rHost: b.test"),
        GET("a.test, b.test"),
        GET("a.test:80@b.test"),
        GET("[::1]"),
        GET("a.test\r\nContent-Length: 1\r\nContent-Length: 2"),
        GET("a.test\r\nContent-Length: 1\r\nTransfer-Encoding: chunked"),
        GET("a.test\r\nTransfer-Encoding: gzip"),
        "GET http://b.test/ HTTP/1.1\r\nHost: a.test\r\n\r\n",
        "GET http://a.test@b.test/ HTTP/1.1\r\nHost: a.test\r\n\r\n",
        "CONNECT b.test:443 HTTP/1.1\r\nHost: a.test\r\n\r\n",
        "GET http://a.test#@b.test/ HTTP/1.1\r\nHost: a.test\r\n\r\n",
        "GET b.test/http://a.test HTTP/1.1\r\nHost: a.test\r\n\r\n",
        "PRI * HTTP/2.0\r\n\r\nGET / HTTP/1.1\r\n",
        "GET / HTTP/1.1\r\nHost: a.test\r\n",
    };

    for (size_t i = 0; i < ARRAY_SIZE(requests); i++)
        expect_claims((const uint8_t *)requests[i], strlen(requests[i]), "invalid@0");
    expect_claims(TEXT(GET("a.test") "\x16\3\1"), "http:a.test@0 invalid@32");
}

TEST(a_head_has_a_limit)
{
    static char request[SNIFF_HELD_MAX + 2];

    for (int over = 0; over < 2; over++) {
        int size = sprintf(request, "GET /%0*d HTTP/1.1\r\nHost: a.test\r\n\r\n",
                           (int)SNIFF_HELD_MAX - 32 + over, 0);

        assert_string_equal(claims((uint8_t *)request, size, 1000),
                            over ? "invalid@0" : "http:a.test@0");
    }
}

TEST(websocket_frames_may_follow_an_upgrade_but_requests_are_still_checked)
{
#define UPGRADE GET("a.test\r\nConnection: Upgrade\r\nUpgrade: websocket")
    expect_claims(TEXT(UPGRADE "\x81\x82mask.."), "http:a.test@0");
    expect_claims(TEXT(UPGRADE GET("b.test")), "http:a.test@0 http:b.test@73");
}

enum {
    DATA = 0,
    HEADERS = 1,
    SETTINGS = 4,
    PUSH_PROMISE = 5,
    CONTINUATION = 9
};
enum {
    END = 0x04,
    PADDED = 0x08,
    PRIORITY = 0x20
};
#define AUTHORITY(host) "\x41\x06" host /* of six characters. It becomes entry 62 */

static size_t http2_size;

static void add_frame(uint8_t type, uint8_t flags, uint8_t stream, const uint8_t *payload,
                      size_t size)
{
    memcpy(hello + http2_size, (uint8_t[]){0, size >> 8, size, type, flags, 0, 0, 0, stream}, 9);
    memcpy(hello + http2_size + 9, payload, size);
    http2_size += 9 + size;
}

/* These take 33 bytes after `before`. */
static void begin_http2(const char *before)
{
    http2_size = (size_t)sprintf((char *)hello, "%s" HTTP2_PREFACE, before);
    add_frame(SETTINGS, 0, 0, TEXT(""));
}

TEST(http2_is_followed_through_huffmans_code_and_the_table)
{
    begin_http2(""); /* the requests of RFC 7541, C.4 */
    add_frame(HEADERS, END, 1,
              TEXT("\x82\x86\x84\x41\x8c\xf1\xe3\xc2\xe5\xf2\x3a\x6b\xa0\xab\x90\xf4\xff"));
    add_frame(HEADERS, END, 3, TEXT("\x82\x86\x84\xbe\x58\x86\xa8\xeb\x10\x64\x9c\xbf"));
    add_frame(HEADERS, END, 5,
              TEXT("\x82\x87\x85\xbf\x40\x88\x25\xa8\x49\xe9\x5b\xa9\x7d\x7f\x89\x25\xa8\x49\xe9"
                   "\x5b\xb8\xe8\xb4\xbf"));
    expect_claims(hello, http2_size, "http:www.example.com@33");
}

TEST(each_change_of_host_in_http2_is_reported_before_its_request_goes)
{
    begin_http2("");
    add_frame(HEADERS, END, 1, TEXT(AUTHORITY("a.test")));
    add_frame(DATA, 0, 1, TEXT("\0\0\x08\1\4\0\0\0\3" AUTHORITY("x.test")));
    add_frame(HEADERS, END, 1, TEXT("\0\1k\1v")); /* trailers */
    add_frame(HEADERS, PADDED | PRIORITY, 3, TEXT("\2prior\x3f\xe1\x1f\x40\4ho.."));
    add_frame(CONTINUATION, END, 3,
              TEXT("st\x09"
                   "B.test:80"));
    add_frame(HEADERS, END, 5, TEXT("\xbf"));
    add_frame(HEADERS, END, 7, TEXT("\x0f\x30\6c.test")); /* with the name of entry 63 */
    add_frame(HEADERS, END, 9, TEXT("\x82"));
    expect_claims(hello, http2_size,
                  "http:a.test@33 http:b.test@90 http:a.test@135 http:c.test@145 http:@163");

    begin_http2(GET("a.test\r\nConnection: Upgrade\r\nUpgrade: h2c"));
    add_frame(HEADERS, END, 3, TEXT(AUTHORITY("b.test")));
    expect_claims(hello, http2_size, "http:a.test@0 http:b.test@100");
}

static void expect_invalid_frame(uint8_t type, uint8_t flags, const uint8_t *payload, size_t size)
{
    begin_http2("");
    add_frame(type, flags, 1, payload, size);
    add_frame(SETTINGS, 0, 0, TEXT(""));
    expect_claims(hello, http2_size, "invalid@33");
}

TEST(http2_that_a_server_could_read_differently_is_invalid)
{
    expect_invalid_frame(HEADERS, END, TEXT(AUTHORITY("a.test") AUTHORITY("b.test")));
    expect_invalid_frame(HEADERS, END, TEXT(AUTHORITY("a.test") "\x66\6b.test")); /* host */
    expect_invalid_frame(HEADERS, END, TEXT(AUTHORITY("a.test") "\0\4Host\6b.test"));
    expect_invalid_frame(HEADERS, END, TEXT(AUTHORITY("a.test") "\0\5host\0\6b.test"));
    expect_invalid_frame(HEADERS, END, TEXT(AUTHORITY("a.test") "\4\x0dhttp://b.test"));
    expect_invalid_frame(HEADERS, END, TEXT(AUTHORITY("a@b.cd")));
    expect_invalid_frame(HEADERS, END, TEXT("\x41\x82\x1f\xff")); /* too much padding */
    expect_invalid_frame(HEADERS, END, TEXT("\x41\7a.test"));
    expect_invalid_frame(HEADERS, END, TEXT("\x81")); /* an empty host */
    expect_invalid_frame(HEADERS, END, TEXT("\x80"));
    expect_invalid_frame(HEADERS, END, TEXT("\xbe"));
    expect_invalid_frame(HEADERS, END, TEXT("\xff\xff\xff\xff\xff\xff\1"));
    expect_invalid_frame(HEADERS, END | PADDED, TEXT("\x09" AUTHORITY("a.test")));
    expect_invalid_frame(HEADERS, 0, TEXT(AUTHORITY("a.test")));
    expect_invalid_frame(CONTINUATION, END, TEXT(AUTHORITY("a.test")));
    expect_invalid_frame(PUSH_PROMISE, END, TEXT("\0\0\0\2" AUTHORITY("a.test")));
    expect_invalid_frame(DATA, 0, TEXT("before any name"));
}

TEST(hpack_has_limits_on_hosts_and_on_the_age_of_an_entry)
{
    static struct hpack table;
    uint8_t request[] = AUTHORITY("0.test");
    const char *host;

    for (int i = 0; i <= HPACK_HOSTS_MAX; i++, request[2]++)
        assert_int_equal(hpack_read_host(&table, TEXT(request), &host), i < HPACK_HOSTS_MAX);
    for (int i = 1; i < HPACK_ENTRIES_MAX; i++)
        assert_true(hpack_read_host(&table, TEXT("\x40\1k\1v"), &host));
    assert_true(hpack_read_host(&table, TEXT("\xff\xbe\x0f"), &host)); /* entry 61 + 2048 */
    assert_string_equal(host, "7.test");
    assert_false(hpack_read_host(&table, TEXT("\xff\xbf\x0f"), &host));
}

TEST(other_protocols_are_reported_without_waiting_for_more)
{
    const char *greetings[] = {"SSH-2.0-OpenSSH\r\n", "*1\r\n$4\r\nPING\r\n", "hello", "EHLO a\r\n",
                               "\1\2\3"};

    for (size_t i = 0; i < ARRAY_SIZE(greetings); i++) {
        reconnect();
        send_segment(&guest, TH_ACK, (const uint8_t *)greetings[i], strlen(greetings[i]));
        assert_int_equal(expect_report(NET_NAME).claim, NET_CLAIM_OTHER);
    }
    expect_claims(TEXT("QUIT"), "other@0");
}

static int stop(void **state)
{
    stop_rig(state);
    server_free(&server);
    return 0;
}

int main(void)
{
    return unit_run(start_rig, stop);
}
