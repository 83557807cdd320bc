/* virtio-vsock in the real device process. This program is both its guest and its supervisor. */
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include <linux/vm_sockets.h>

#include "base/fd.h"
#include "base/spawn.h"
#include "devices/vsock/stream.h"
#include "proto/vsock.h"
#include "tests/driver/driver.h"
#include "tests/unit/unit.h"

#define OP(name) VIRTIO_VSOCK_OP_##name
#define HOST_PORT 1
#define GUEST_PORT 5000
#define PAYLOAD_MAX (4 * KIB)

enum {
    TO_GUEST,
    FROM_GUEST
};

struct packet {
    struct virtio_vsock_hdr header;
    char payload[PAYLOAD_MAX];
};

static struct driver driver;
static pid_t device;
static int channel;
static struct packet *outgoing, received;
static struct virtio_vsock_hdr guest; /* the addresses and credit in each packet that it sends */

static void offer(struct packet *room)
{
    driver_add(&driver, TO_GUEST, &(struct iovec){room, sizeof(*room)}, 0, 1, room);
    driver_kick(&driver, TO_GUEST);
}

static int setup(void **state)
{
    int pair[2], socket;

    (void)state;
    assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair), 0);
    channel = pair[0];
    device = driver_spawn_device(DEVICES_VSOCK, 0, pair[1], &socket);
    close(pair[1]);
    driver_open(&driver, socket,
                &(struct driver_options){.features = VIRTQ_FEATURES, .queue_count = 3});
    outgoing = driver_alloc(&driver, sizeof(*outgoing));
    for (int i = 0; i < 8; i++)
        offer(driver_alloc(&driver, sizeof(struct packet)));
    guest = (struct virtio_vsock_hdr){.src_cid = VSOCK_GUEST_CID,
                                      .dst_cid = VMADDR_CID_HOST,
                                      .src_port = GUEST_PORT,
                                      .dst_port = HOST_PORT,
                                      .type = VIRTIO_VSOCK_TYPE_STREAM,
                                      .buf_alloc = 64 * KIB};
    return 0;
}

static int teardown(void **state)
{
    (void)state;
    driver_close(&driver);
    close(channel);
    return spawn_wait(device);
}

static void transmit(size_t size)
{
    driver_call(&driver, FROM_GUEST, &(struct iovec){outgoing, size}, 1, 0);
}

static void send_control(uint16_t op, uint32_t flags)
{
    outgoing->header = guest;
    outgoing->header.op = op;
    outgoing->header.flags = flags;
    transmit(sizeof(guest));
}

static void send_data(const void *data, uint32_t size)
{
    outgoing->header = guest;
    outgoing->header.op = OP(RW);
    outgoing->header.len = size;
    memcpy(outgoing->payload, data, size);
    transmit(sizeof(guest) + size);
}

static uint16_t receive(void)
{
    uint32_t written;
    struct packet *packet = driver_wait(&driver, TO_GUEST, &written);

    received = *packet;
    offer(packet);
    assert_int_equal(written, sizeof(guest) + received.header.len);
    assert_int_equal(received.header.dst_port, guest.src_port);
    return received.header.op;
}

static uint16_t receive_past_credit(void)
{
    while (receive() == OP(CREDIT_UPDATE))
        continue;
    return received.header.op;
}

static void assert_receives(const char *text)
{
    assert_int_equal(receive_past_credit(), OP(RW));
    assert_int_equal(received.header.len, strlen(text));
    assert_memory_equal(received.payload, text, strlen(text));
}

/* The host's end of a new socket, whose other end goes to the device with `order`. */
static int hand_over(struct vsock_message order)
{
    int pair[2];

    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, pair), 0);
    assert_int_equal(fd_send(channel, &order, sizeof(order), &pair[1], 1, 0), 0);
    close(pair[1]);
    return pair[0];
}

static struct vsock_message ask(void)
{
    struct vsock_message question;

    send_control(OP(REQUEST), 0);
    assert_int_equal(read(channel, &question, sizeof(question)), sizeof(question));
    assert_int_equal(question.kind, VSOCK_ASK);
    assert_int_equal(question.port, guest.dst_port);
    return (struct vsock_message){.kind = VSOCK_ANSWER, .id = question.id};
}

static int connect_to_host(void)
{
    int host = hand_over(ask());

    assert_int_equal(receive(), OP(RESPONSE));
    return host;
}

/* Reads up to the end of the stream. */
static void assert_host_gets(int host, const char *text)
{
    char got[64] = "";

    assert_int_equal(fd_read_all(host, got, sizeof(got)), strlen(text));
    assert_string_equal(got, text);
}

TEST(the_guest_may_close_its_direction_first)
{
    AUTO_CLOSE int host = connect_to_host();

    send_data("question", 8);
    send_control(OP(SHUTDOWN), VIRTIO_VSOCK_SHUTDOWN_SEND);
    assert_host_gets(host, "question");
    assert_int_equal(write(host, "answer", 6), 6);
    fd_close(&host);
    assert_receives("answer");
    assert_int_equal(receive(), OP(SHUTDOWN));
}

TEST(the_host_may_close_its_direction_first)
{
    AUTO_CLOSE int host = connect_to_host();

    shutdown(host, SHUT_WR);
    assert_int_equal(receive(), OP(SHUTDOWN));
    assert_int_equal(received.header.flags, VIRTIO_VSOCK_SHUTDOWN_SEND);
    send_data("late", 4);
    send_control(OP(SHUTDOWN), VIRTIO_VSOCK_SHUTDOWN_SEND | VIRTIO_VSOCK_SHUTDOWN_RCV);
    assert_int_equal(receive(), OP(RST));
    assert_host_gets(host, "late");
}

TEST(the_supervisor_may_refuse)
{
    struct vsock_message answer = ask();

    assert_int_equal(fd_send(channel, &answer, sizeof(answer), NULL, 0, 0), 0);
    assert_int_equal(receive(), OP(RST));
}

TEST(the_host_may_dial_and_speak_first)
{
    AUTO_CLOSE int host = hand_over((struct vsock_message){VSOCK_DIAL, 0, GUEST_PORT});

    assert_int_equal(write(host, "hello", 5), 5);
    assert_int_equal(receive(), OP(REQUEST));
    guest.dst_port = received.header.src_port;
    send_control(OP(RESPONSE), 0);
    assert_receives("hello");
    send_control(OP(RST), 0);
    assert_host_gets(host, "");
}

TEST(the_device_keeps_to_the_credit_of_the_guest)
{
    guest.buf_alloc = 3;
    AUTO_CLOSE int host = connect_to_host();

    assert_int_equal(write(host, "abcdefg", 7), 7);
    assert_receives("abc");
    guest.fwd_cnt = 2;
    send_control(OP(CREDIT_UPDATE), 0);
    assert_receives("de");

    guest.fwd_cnt = 1000; /* more than it was ever sent, which earns it nothing */
    send_control(OP(CREDIT_REQUEST), 0);
    assert_int_equal(receive(), OP(CREDIT_UPDATE));
    guest.fwd_cnt = 5;
    send_control(OP(CREDIT_UPDATE), 0);
    assert_receives("fg");
}

static void send_block(uint32_t number)
{
    uint32_t block[PAYLOAD_MAX / sizeof(uint32_t)];

    for (size_t i = 0; i < ARRAY_SIZE(block); i++)
        block[i] = number;
    send_data(block, sizeof(block));
}

static void assert_host_gets_block(int host, uint32_t number)
{
    uint32_t block[PAYLOAD_MAX / sizeof(uint32_t)];

    assert_int_equal(fd_read_all(host, block, sizeof(block)), sizeof(block));
    for (size_t i = 0; i < ARRAY_SIZE(block); i++)
        assert_int_equal(block[i], number);
}

TEST(a_slow_host_loses_nothing_and_credit_comes_unasked)
{
    AUTO_CLOSE int host = connect_to_host();
    uint32_t sent = 0, taken = 0;

    while (sent < 4 * STREAM_CREDIT / PAYLOAD_MAX) {
        if ((sent + 1) * PAYLOAD_MAX <= received.header.fwd_cnt + received.header.buf_alloc) {
            send_block(sent++);
            continue;
        }
        while (taken < sent)
            assert_host_gets_block(host, taken++);
        assert_int_equal(receive(), OP(CREDIT_UPDATE));
    }
    send_control(OP(RST), 0);
    while (taken < sent)
        assert_host_gets_block(host, taken++);
    assert_host_gets(host, "");
}

TEST(a_guest_that_ignores_its_credit_is_reset)
{
    AUTO_CLOSE int host = connect_to_host();
    socklen_t size = sizeof(int);
    int in_socket;

    assert_int_equal(getsockopt(host, SOL_SOCKET, SO_SNDBUF, &in_socket, &size), 0);
    for (uint32_t i = 0; i < (STREAM_CREDIT + in_socket) / PAYLOAD_MAX + 2; i++)
        send_block(i);
    assert_int_equal(receive_past_credit(), OP(RST));
}

TEST(a_length_beyond_the_packet_resets_only_that_stream)
{
    AUTO_CLOSE int bystander = connect_to_host();
    guest.src_port++;
    AUTO_CLOSE int host = connect_to_host();

    outgoing->header.op = OP(RW);
    outgoing->header.len = 11;
    transmit(sizeof(guest) + 10);
    assert_int_equal(receive(), OP(RST));
    assert_host_gets(host, "");

    guest.src_port--;
    assert_int_equal(write(bystander, "alive", 5), 5);
    assert_receives("alive");
}

TEST(packets_out_of_turn_get_a_reset)
{
    static const uint16_t ops[] = {OP(INVALID), OP(RESPONSE), OP(RW), OP(SHUTDOWN), UINT16_MAX};

    for (size_t i = 0; i < ARRAY_SIZE(ops); i++) {
        send_control(ops[i], 0);
        assert_int_equal(receive(), OP(RST));
    }

    AUTO_CLOSE int host = connect_to_host();
    send_control(OP(REQUEST), 0);
    assert_int_equal(receive(), OP(RST));
    assert_host_gets(host, "");

    guest.type = VIRTIO_VSOCK_TYPE_SEQPACKET;
    send_control(OP(REQUEST), 0);
    assert_int_equal(receive(), OP(RST));
}

TEST(a_packet_of_an_unknown_type_resets_its_stream)
{
    AUTO_CLOSE int host = connect_to_host();

    guest.type = 7;
    send_data("odd", 3);
    assert_int_equal(receive(), OP(RST));
    assert_host_gets(host, "");
}

TEST(short_and_misaddressed_packets_are_dropped)
{
    const struct virtio_vsock_hdr honest = guest;

    guest.dst_port++;
    guest.dst_cid++;
    send_control(OP(REQUEST), 0);
    guest.dst_cid--;
    guest.src_cid++;
    send_control(OP(REQUEST), 0);
    outgoing->header.src_cid--;
    transmit(sizeof(guest) - 1);

    guest = honest;
    close(connect_to_host());
}

TEST(connections_past_the_limit_are_refused)
{
    for (int i = 0; i < VSOCK_CONNECTIONS_MAX; i++, guest.src_port++)
        ask();
    send_control(OP(REQUEST), 0);
    assert_int_equal(receive(), OP(RST));
    assert_int_equal(poll(&(struct pollfd){channel, POLLIN, 0}, 1, 0), 0);
}

TEST(a_reset_of_the_device_closes_every_stream)
{
    AUTO_CLOSE int host = connect_to_host();

    driver_reset(&driver);
    assert_host_gets(host, "");
    offer(driver_alloc(&driver, sizeof(struct packet)));
    close(connect_to_host());
}

int main(void)
{
    return unit_run(setup, teardown);
}
