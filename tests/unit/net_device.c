/* The confined device process, with this program as both its guest and its supervisor. */
#include <fcntl.h>
#include <linux/virtio_net.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fd.h"
#include "tests/driver/driver.h"
#include "tests/net/packets.h"
#include "tests/unit/unit.h"

#define HEADER_SIZE sizeof(struct virtio_net_hdr_v1)
#define MERGEABLE BIT(VIRTIO_NET_F_MRG_RXBUF)
#define QUEUE_SIZE 16

enum {
    RECEIVE,
    TRANSMIT
};

static struct driver driver;
static pid_t device;
static int channel;
static uint8_t *outgoing;

static void start_device(uint64_t features)
{
    int ends[2], socket;

    assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends), 0);
    channel = ends[0];
    setsockopt(channel, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){DRIVER_PATIENCE_S, 0},
               sizeof(struct timeval));
    device = driver_spawn_device(DEVICES_NET, 0, ends[1], &socket);
    close(ends[1]);
    driver_open(&driver, socket,
                &(struct driver_options){VIRTQ_FEATURES | features, 2, QUEUE_SIZE, 0});
    outgoing = driver_alloc(&driver, HEADER_SIZE + sizeof(struct frame));
}

static int stop_device(void **state)
{
    int status;

    (void)state;
    driver_close(&driver);
    waitpid(device, &status, 0);
    close(channel);
    return status;
}

/* Cut inside the header and inside the frame. */
static void offer(const struct frame *frame)
{
    struct iovec pieces[] = {
        {outgoing, 5}, {outgoing + 5, 22}, {outgoing + 27, HEADER_SIZE + frame->size - 27}};

    memcpy(outgoing + HEADER_SIZE, frame->bytes, frame->size);
    driver_add(&driver, TRANSMIT, pieces, ARRAY_SIZE(pieces), 0, outgoing);
    driver_kick(&driver, TRANSMIT);
}

static void transmit(const struct frame *frame)
{
    offer(frame);
    driver_wait(&driver, TRANSMIT, NULL);
}

static void post_buffers(unsigned count, size_t size)
{
    while (count--) {
        uint8_t *buffer = driver_alloc(&driver, size);

        driver_add(&driver, RECEIVE, (struct iovec[]){{buffer, 11}, {buffer + 11, size - 11}}, 0, 2,
                   buffer);
    }
    driver_kick(&driver, RECEIVE);
}

static struct packet receive(unsigned buffers)
{
    static uint8_t joined[HEADER_SIZE + sizeof(struct frame)];
    struct virtio_net_hdr_v1 header;
    size_t size = 0;

    for (unsigned i = 0; i < buffers; i++) {
        uint32_t written;
        const void *buffer = driver_wait(&driver, RECEIVE, &written);

        memcpy(joined + size, buffer, written);
        size += written;
    }
    memcpy(&header, joined, sizeof(header));
    assert_int_equal(header.num_buffers, buffers);
    return packet_read(joined + HEADER_SIZE, size - HEADER_SIZE);
}

static void ping(size_t size)
{
    static char text[8000];
    static uint8_t message[8 + sizeof(text)];

    memset(text, 'x', size);
    text[size] = '\0';
    transmit(packet_build((struct packet){.destination = NET_GATEWAY_ADDRESS,
                                          .protocol = IPPROTO_ICMP,
                                          .data = message,
                                          .size = packet_echo_request(message, 1, text)}));
}

static const struct frame *opening(uint8_t protocol, uint16_t port)
{
    return packet_build((struct packet){.protocol = protocol,
                                        .has_ports = true,
                                        .flags = TH_SYN,
                                        .source_port = port,
                                        .destination_port = port});
}

static struct net_report expect_report(enum net_report_kind kind)
{
    struct net_report report;

    assert_int_equal(recv(channel, &report, sizeof(report), MSG_TRUNC), sizeof(report));
    assert_int_equal(report.kind, kind);
    return report;
}

/* Returns the far end. */
static int connect_flow(int type)
{
    struct net_order order = {.kind = NET_CONNECTED, .id = expect_report(NET_OPEN).id};
    int ends[2];

    assert_int_equal(socketpair(AF_UNIX, type | SOCK_NONBLOCK, 0, ends), 0);
    assert_int_equal(fd_send(channel, &order, sizeof(order), ends, 1, 0), 0);
    close(ends[0]);
    fcntl(ends[1], F_SETFL, 0);
    return ends[1];
}

TEST(a_frame_waits_until_there_are_buffers_for_all_of_it)
{
    start_device(MERGEABLE);
    ping(5000);
    post_buffers(2, 2000);
    ping(1);
    assert_null(driver_poll(&driver, RECEIVE, NULL));
    post_buffers(2, 2000);
    assert_int_equal(receive(3).size, 5008);
    assert_int_equal(receive(1).size, 9);
}

TEST(a_frame_that_can_never_fit_holds_up_no_other)
{
    start_device(MERGEABLE);
    post_buffers(QUEUE_SIZE, 100);
    ping(5000);
    ping(1);
    assert_int_equal(receive(1).size, 9);
}

TEST(a_driver_with_small_buffers_gets_fragments)
{
    start_device(0);
    post_buffers(2, 1526);
    ping(2000);
    assert_int_equal(receive(1).size, 1480);
    assert_int_equal(receive(1).size, 528);
}

TEST(a_buffer_too_short_for_a_header_breaks_its_queue_until_a_reset)
{
    start_device(MERGEABLE);
    post_buffers(1, 11);
    ping(1);
    driver_reset(&driver);
    post_buffers(1, 100);
    assert_int_equal(receive(1).size, 9);
}

TEST(a_chain_too_short_for_a_header_is_counted)
{
    start_device(MERGEABLE);
    driver_call(&driver, TRANSMIT, &(struct iovec){outgoing, HEADER_SIZE - 1}, 1, 0);
    assert_int_equal(expect_report(NET_COUNTERS).counters.malformed, 1);
}

TEST(a_flow_outlives_a_stop_of_the_queues_and_carries_empty_datagrams)
{
    char byte;

    start_device(MERGEABLE);
    transmit(opening(IPPROTO_UDP, 9));

    AUTO_CLOSE int server = connect_flow(SOCK_DGRAM);

    assert_int_equal(recv(server, &byte, 1, 0), 0);
    driver_reset(&driver);
    assert_int_equal(write(server, "reply", 5), 5);
    post_buffers(1, 100);
    assert_memory_equal(receive(1).data, "reply", 5);
}

TEST(a_socket_that_does_not_fit_in_the_descriptor_table_resets_its_flow)
{
    start_device(MERGEABLE);
    post_buffers(1, 100);
    transmit(opening(IPPROTO_TCP, 9));
    assert_int_equal(prlimit(device, RLIMIT_NOFILE, &(struct rlimit){1, 1}, NULL), 0);
    close(connect_flow(SOCK_STREAM));
    assert_int_equal(receive(1).flags, TH_RST | TH_ACK);
    assert_int_equal(expect_report(NET_CLOSE).close.ending, NET_DROPPED);
}

TEST(no_report_is_lost_while_the_supervisor_does_not_read)
{
    const uint16_t count = 3000;
    struct net_report reports[NET_REPORTS_MAX];
    uint16_t offered = 0, reported = 0;
    bool taken = true;

    start_device(MERGEABLE);
    while (reported < count) {
        for (int polls = 0; offered < count && polls < 200; polls++) {
            if (taken) {
                offer(opening(IPPROTO_TCP, ++offered));
                polls = 0;
            }
            if (!(taken = driver_poll(&driver, TRANSMIT, NULL)))
                usleep(50);
        }

        ssize_t size = recv(channel, reports, sizeof(reports), 0);

        assert_true(size > 0);
        for (; size > 0; size = recv(channel, reports, sizeof(reports), MSG_DONTWAIT))
            for (size_t i = 0; i < size / sizeof(*reports); i++)
                assert_int_equal(reports[i].open.port, ++reported);
    }
}

int main(void)
{
    return unit_run(NULL, stop_device);
}
