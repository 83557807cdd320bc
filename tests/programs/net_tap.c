/*
 * net-tap [--plain] [--lose PERCENT] (--channel FD | --connect SOCKET)
 *
 * Lets Linux's own stack play the guest: makes the tap eth0 in this network namespace, and drives a
 * virtio-net back end with its frames. That is our device, started with FD as its channel, or
 * another's socket. Prints the device's process id when ready, and ends with its standard input.
 * --plain negotiates no offload and no mergeable buffers. --lose drops frames in both directions.
 */
#include <fcntl.h>
#include <getopt.h>
#include <linux/if.h>
#include <linux/if_tun.h>
#include <linux/virtio_net.h>
#include <netinet/ip.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "tests/driver/driver.h"

#define QUEUE_SIZE 1024
#define RECEIVE_BUFFER_SIZE 4096 /* a page, as Linux's driver posts for bulk traffic */
#define FRAME_SIZE (68 * KIB)
#define TRANSMIT_BUFFERS 64
#define FRAMES_PER_KICK 4
#define OFFLOADS                                                                                   \
    (BIT(VIRTIO_NET_F_CSUM) | BIT(VIRTIO_NET_F_HOST_TSO4) | BIT(VIRTIO_NET_F_GUEST_CSUM) |         \
     BIT(VIRTIO_NET_F_GUEST_TSO4) | BIT(VIRTIO_NET_F_MRG_RXBUF))

enum {
    RECEIVE,
    TRANSMIT
};

static struct driver driver;
static int tap;
static long loss_percent;
static void *spare[TRANSMIT_BUFFERS];
static unsigned spare_count;

static bool is_lost(void)
{
    static unsigned short state[3] = {1, 2, 3};

    return loss_percent && nrand48(state) % 100 < loss_percent;
}

static void open_tap(void)
{
    struct ifreq request = {.ifr_name = "eth0", .ifr_flags = IFF_TAP | IFF_NO_PI | IFF_VNET_HDR};
    unsigned offloads = (driver.features & BIT(VIRTIO_NET_F_CSUM) ? TUN_F_CSUM : 0) |
                        (driver.features & BIT(VIRTIO_NET_F_HOST_TSO4) ? TUN_F_TSO4 : 0);

    tap = open("/dev/net/tun", O_RDWR | O_NONBLOCK | O_CLOEXEC);
    if (tap < 0 || ioctl(tap, TUNSETIFF, &request) < 0 ||
        ioctl(tap, TUNSETVNETHDRSZ, &(int){sizeof(struct virtio_net_hdr_v1)}) < 0 ||
        ioctl(tap, TUNSETOFFLOAD, offloads) < 0)
        driver_fail("cannot make a tap: %s", strerror(errno));
}

static void post_receive_buffer(void *buffer)
{
    driver_add(&driver, RECEIVE, &(struct iovec){buffer, RECEIVE_BUFFER_SIZE}, 0, 1, buffer);
}

/* Linux's driver skips a checksum that the device vouches for; a tap, only one that is not there.
 */
static void translate_checksum_flag(struct virtio_net_hdr_v1 *header)
{
    if (header->flags != VIRTIO_NET_HDR_F_DATA_VALID)
        return;
    header->flags = VIRTIO_NET_HDR_F_NEEDS_CSUM;
    header->csum_start = ETH_HLEN + sizeof(struct iphdr);
    header->csum_offset = 0;
}

/* Each of these two moves a few frames, and says whether there may be more. */
static bool receive(void)
{
    struct iovec pieces[FRAME_SIZE / RECEIVE_BUFFER_SIZE];
    struct virtio_net_hdr_v1 *header = NULL;
    uint32_t size;

    for (unsigned frames = 0; frames < FRAMES_PER_KICK; frames++) {
        if (!(header = driver_poll(&driver, RECEIVE, &size)))
            break;

        unsigned count = driver.features & BIT(VIRTIO_NET_F_MRG_RXBUF) ? header->num_buffers : 1;

        if (count == 0 || count > ARRAY_SIZE(pieces))
            driver_fail("a frame came in %u buffers", count);
        translate_checksum_flag(header);
        pieces[0] = (struct iovec){header, size};
        for (unsigned i = 1; i < count; i++) {
            pieces[i].iov_base = driver_wait(&driver, RECEIVE, &size);
            pieces[i].iov_len = size;
        }
        if (!is_lost() && writev(tap, pieces, (int)count) < 0 && errno != EIO) /* EIO: it is down */
            driver_fail("the tap refused a frame: %s", strerror(errno));
        for (unsigned i = 0; i < count; i++)
            post_receive_buffer(pieces[i].iov_base);
    }
    driver_kick(&driver, RECEIVE);
    return header != NULL;
}

/* Asks for an interrupt only when it has run out of buffers. */
static void reclaim(void)
{
    struct driver_queue *queue = &driver.queues[TRANSMIT];
    void *buffer;

    while ((!spare_count ||
            __atomic_load_n(&queue->ring.used->idx, __ATOMIC_ACQUIRE) != queue->next_used) &&
           (buffer = driver_poll(&driver, TRANSMIT, NULL)))
        spare[spare_count++] = buffer;
}

static bool transmit(void)
{
    ssize_t size = 0;

    reclaim();
    for (unsigned frames = 0; frames < FRAMES_PER_KICK && spare_count; frames++) {
        void *buffer = spare[spare_count - 1];

        if ((size = read(tap, buffer, FRAME_SIZE)) < 0)
            break;
        if (is_lost())
            continue;
        spare_count--;
        driver_add(&driver, TRANSMIT, &(struct iovec){buffer, size}, 1, 0, buffer);
    }
    driver_kick(&driver, TRANSMIT);
    reclaim();
    return spare_count && size >= 0;
}

static void bridge(void)
{
    int fds[] = {STDIN_FILENO, driver.frontend.socket, tap, driver.queues[RECEIVE].call_fd,
                 driver.queues[TRANSMIT].call_fd};
    struct epoll_event events[ARRAY_SIZE(fds)];
    int epoll = epoll_create1(EPOLL_CLOEXEC);

    for (size_t i = 0; i < ARRAY_SIZE(fds); i++)
        epoll_ctl(epoll, EPOLL_CTL_ADD, fds[i],
                  &(struct epoll_event){EPOLLIN | EPOLLET, .data.fd = fds[i]});
    for (;;) {
        bool more = receive();

        more |= transmit();
        for (int i = more ? 0 : epoll_wait(epoll, events, ARRAY_SIZE(events), -1); i-- > 0;) {
            if (events[i].data.fd == STDIN_FILENO)
                return;
            if (events[i].data.fd == driver.frontend.socket)
                driver_fail("the device has gone");
        }
    }
}

int main(int argc, char **argv)
{
    static const struct option options[] = {
        {"plain", no_argument, NULL, 'p'},
        {"lose", required_argument, NULL, 'l'},
        {"channel", required_argument, NULL, 'c'},
        {"connect", required_argument, NULL, 's'},
        {0},
    };
    struct driver_options wanted = {VIRTQ_FEATURES | OFFLOADS, 2, QUEUE_SIZE, 0};
    int socket = -1;
    pid_t device = 0;

    for (int option; (option = getopt_long(argc, argv, "", options, NULL)) != -1;) {
        if (option == 'p')
            wanted.features = VIRTQ_FEATURES;
        else if (option == 'l')
            loss_percent = strtol(optarg, NULL, 10);
        else if (option == 'c')
            device = driver_spawn_device(DEVICES_NET, 0, (int)strtol(optarg, NULL, 10), &socket);
        else if (option == 's')
            socket = driver_connect(optarg);
    }
    if (socket < 0)
        driver_fail("usage: net-tap [--plain] [--lose PERCENT] (--channel FD | --connect SOCKET)");
    driver_open(&driver, socket, &wanted);
    open_tap();
    for (unsigned i = 0; i < QUEUE_SIZE; i++)
        post_receive_buffer(driver_alloc(&driver, RECEIVE_BUFFER_SIZE));
    while (spare_count < TRANSMIT_BUFFERS)
        spare[spare_count++] = driver_alloc(&driver, FRAME_SIZE);
    printf("%d\n", device);
    fflush(stdout);
    bridge();
    driver_close(&driver);
    return 0;
}
