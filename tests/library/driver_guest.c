/*
 * Stands in for the VMM and its guest, through the test driver: the real supervisor and the real
 * device process then run at native speed, with no VM. As init, it knows three commands. `stream N`
 * prints N bytes, `hang` never ends, and anything else succeeds: at once, or after its input if its
 * first argument is `/read`.
 */
#include <poll.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include <linux/virtio_vsock.h>
#include <linux/vm_sockets.h>

#include "base/fd.h"
#include "proto/json.h"
#include "proto/link.h"
#include "proto/vmm.h"
#include "proto/vsock.h"
#include "tests/driver/driver.h"

#define PACKETS 16
#define GUEST_PORT 5000
#define DATA_MAX (LINK_DATA_MAX - sizeof(struct link_header))

enum {
    TO_GUEST,
    FROM_GUEST
};

struct packet {
    struct virtio_vsock_hdr header;
    union {
        char payload[LINK_DATA_MAX];
        struct link_header frame;
    };
} __attribute__((packed));

static struct driver driver;
static struct packet *spare[PACKETS];
static unsigned spare_count;
static uint32_t sent, taken, peer_room, peer_taken; /* the connection's credit, in bytes */
static struct buffer in;

static struct command {
    uint32_t handle, credit;
    uint64_t left;
    bool reads; /* it ends only after its input */
} commands[LINK_COMMANDS_MAX];

/* The data of a frame is whatever the packet holds, which is all 'x'. */
static void transmit(uint16_t op, const struct link_header *frame)
{
    uint32_t size = frame ? (uint32_t)sizeof(*frame) + frame->length : 0, written;
    struct packet *packet =
        spare_count ? spare[--spare_count] : driver_wait(&driver, FROM_GUEST, &written);

    packet->header = (struct virtio_vsock_hdr){.src_cid = VSOCK_GUEST_CID,
                                               .dst_cid = VMADDR_CID_HOST,
                                               .src_port = GUEST_PORT,
                                               .dst_port = VSOCK_PORT_LINK,
                                               .len = size,
                                               .type = VIRTIO_VSOCK_TYPE_STREAM,
                                               .op = op,
                                               .buf_alloc = INT32_MAX,
                                               .fwd_cnt = taken};
    if (frame)
        packet->frame = *frame;
    sent += size;
    driver_add(&driver, FROM_GUEST, &(struct iovec){packet, sizeof(packet->header) + size}, 1, 0,
               packet);
    driver_kick(&driver, FROM_GUEST);
}

static void tell(uint16_t kind, uint16_t detail, uint32_t handle, uint32_t length)
{
    transmit(VIRTIO_VSOCK_OP_RW, &(struct link_header){kind, detail, handle, length});
}

static void start(struct command *command, const struct link_header *header, const char *payload)
{
    json_auto_t *plan = json_loadb(payload, header->length, 0, NULL);
    const json_t *argv = json_object_get(plan, "argv");
    const char *program = json_string_value(json_array_get(argv, 0)) ?: "";

    *command = (struct command){.handle = header->handle, .credit = LINK_WINDOW};
    if (strcmp(program, "stream") == 0)
        command->left = strtoull(json_string_value(json_array_get(argv, 1)), NULL, 10);
    command->reads = strcmp(json_string_value(json_array_get(argv, 1)) ?: "", "/read") == 0;
    if (strcmp(program, "hang") == 0)
        command->handle = 0;
}

static void obey(const struct link_header *header, const char *payload)
{
    struct command *command = &commands[header->handle % LINK_COMMANDS_MAX];
    uint32_t acknowledged;

    if (header->kind == LINK_CONFIGURE) {
        tell(LINK_READY, 0, 0, 0);
    } else if (header->kind == LINK_SHUTDOWN) {
        tell(LINK_HALTED, 0, 0, 0);
    } else if (header->kind == LINK_START) {
        start(command, header, payload);
    } else if (header->kind == LINK_ACK && header->handle == command->handle) {
        memcpy(&acknowledged, payload, sizeof(acknowledged));
        command->credit += acknowledged;
    } else if (header->kind == LINK_EOF && header->handle == command->handle) {
        command->reads = false;
    } else if (header->kind == LINK_RELEASE && header->handle == command->handle) {
        command->handle = 0;
    }
}

static void offer(struct packet *room)
{
    driver_add(&driver, TO_GUEST, &(struct iovec){room, sizeof(*room)}, 0, 1, room);
    driver_kick(&driver, TO_GUEST);
}

static void receive(struct packet *packet)
{
    struct link_header header;

    peer_room = packet->header.buf_alloc;
    peer_taken = packet->header.fwd_cnt;
    buffer_append(&in, packet->payload, packet->header.len);
    taken += packet->header.len;
    offer(packet);
    while (in.length >= sizeof(header)) {
        memcpy(&header, buffer_bytes(&in), sizeof(header));
        if (in.length < sizeof(header) + header.length)
            return;
        obey(&header, buffer_bytes(&in) + sizeof(header));
        buffer_drop(&in, sizeof(header) + header.length);
    }
}

/* Sends all that the two kinds of credit allow, and leaves room for frames with no data. */
static void proceed(struct command *command)
{
    while (command->handle && !command->reads &&
           peer_room - (sent - peer_taken) >= LINK_DATA_MAX + 4 * KIB) {
        uint32_t size = (uint32_t)MIN(MIN(command->left, command->credit), DATA_MAX);

        if (!command->left) {
            tell(LINK_EXITED, 0, command->handle, 0);
            command->handle = 0;
        }
        if (!size)
            return;
        tell(LINK_DATA, 1, command->handle, size);
        command->left -= size;
        command->credit -= size;
    }
}

int main(void)
{
    struct vmm_event booted = {.kind = VMM_BOOTED};
    struct vmm_setup setup;
    uint32_t written;

    fd_receive(VMM_FD_CONTROL, &setup, sizeof(setup), NULL, 0);
    fd_send(VMM_FD_CONTROL, &booted, sizeof(booted), NULL, 0, 0);
    driver_open(&driver, VMM_FD_DEVICES + VMM_VSOCK,
                &(struct driver_options){VIRTQ_FEATURES, .queue_count = 3});
    for (; spare_count < PACKETS; spare_count++) {
        spare[spare_count] = driver_alloc(&driver, sizeof(struct packet));
        memset(spare[spare_count], 'x', sizeof(struct packet));
        offer(driver_alloc(&driver, sizeof(struct packet)));
    }
    transmit(VIRTIO_VSOCK_OP_REQUEST, NULL);

    struct pollfd fds[] = {{VMM_FD_CONTROL, POLLIN, 0},
                           {driver.queues[TO_GUEST].call_fd, POLLIN, 0}};
    while (!fds[0].revents) { /* until the supervisor goes */
        for (struct packet *packet; (packet = driver_poll(&driver, TO_GUEST, &written));)
            receive(packet);
        for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
            proceed(&commands[i]);
        if (poll(fds, ARRAY_SIZE(fds), -1) > 0 && fds[1].revents)
            eventfd_read(fds[1].fd, &(eventfd_t){0});
    }
    return 0;
}
