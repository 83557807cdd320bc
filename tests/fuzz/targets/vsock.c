/* The vsock device, between a hostile guest and a host that reads, writes and closes at will. */
#include <linux/virtio_vsock.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "proto/vsock.h"
#include "tests/fuzz/guest.h"

#define DIALLED_PORT 0xd1a1 /* in a script, stands for the host's port of the latest dial */

enum {
    TO_GUEST,
    FROM_GUEST,
    EVENTS
};

static struct device *device;
static int channel[2];
static int sockets[4] = {-1, -1, -1, -1};
static uint32_t dialled_port;

void fuzz_setup(void)
{
    fuzz_socket_pair(SOCK_SEQPACKET, channel);
    device = guest_create(&vsock_ops, channel[1]);
}

void guest_answered(const struct guest_answer *answer)
{
    struct virtio_vsock_hdr header;

    if (answer->queue != TO_GUEST)
        return;
    memcpy(&header, answer->bytes, sizeof(header));
    assert(answer->written == sizeof(header) + header.len && header.dst_cid == VSOCK_GUEST_CID);
    assert((header.op == VIRTIO_VSOCK_OP_RW) == (header.len > 0));
    if (header.op == VIRTIO_VSOCK_OP_REQUEST)
        dialled_port = header.src_port;
}

static void send_packet(struct input step, size_t cut)
{
    AUTO_FREE struct virtio_vsock_hdr *header = input_copy(step);

    if (step.left >= sizeof(*header) && header->dst_port == DIALLED_PORT)
        header->dst_port = dialled_port;
    guest_offer(device, FROM_GUEST, (struct input){(uint8_t *)header, step.left}, 0, cut);
}

/* Answers the oldest question, or else dials. The small buffer makes the device hold data back. */
static void give_order(int *socket)
{
    struct vsock_message order = {VSOCK_DIAL, 0, 7};
    int ends[2] = {-1, -1};

    if (read(channel[0], &order, sizeof(order)) > 0)
        order.kind = VSOCK_ANSWER;
    if (socket) {
        fuzz_socket_pair(SOCK_STREAM, ends);
        setsockopt(ends[1], SOL_SOCKET, SO_SNDBUF, &(int){1}, sizeof(int));
        fd_close(socket);
        *socket = ends[0];
    }
    require(fd_send(channel[0], &order, sizeof(order), &ends[1], socket != NULL, 0) == 0);
    fd_close(&ends[1]);
}

static void take_step(char letter, struct input step)
{
    uint8_t number = input_number(&step, 1);
    int *socket = &sockets[number % ARRAY_SIZE(sockets)];

    if (letter == 'g')
        send_packet(step, number);
    else if (letter == 'b' || letter == 'e')
        guest_offer(device, letter == 'b' ? TO_GUEST : EVENTS, (struct input){step.at, 0},
                    input_number(&step, 2), number);
    else if (letter == 'o' || letter == 'O')
        give_order(letter == 'o' ? socket : NULL);
    else if (letter == 'w')
        send(*socket, step.at, step.left, 0);
    else if (letter == 'r')
        fuzz_drain(*socket);
    else if (letter == 's')
        shutdown(*socket, (int)input_number(&step, 1));
    else if (letter == 'c')
        fd_close(socket);
    else if (letter == 'l')
        require(device->ops->load(device, &(struct buffer){0}, &fuzz_error) == 0);
}

void fuzz_one(struct input *script)
{
    struct input step;

    guest_start(device);
    take_step('e', (struct input){(const uint8_t *)"\0\4", 2}); /* ends an earlier input's 'l' */
    for (char letter; (letter = input_step(script, &step)); guest_settle(device, 0))
        take_step(letter, step);
    guest_stop(device);
    fuzz_drain(channel[0]);
    for (size_t i = 0; i < ARRAY_SIZE(sockets); i++)
        fd_close(&sockets[i]);
}
