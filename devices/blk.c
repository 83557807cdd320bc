/*
 * virtio-blk (virtio 1.2, 5.2) on one file. Data moves between that file and guest memory in the
 * kernel. The disk is read-only if its descriptor is.
 */
#include <fcntl.h>
#include <linux/virtio_blk.h>
#include <string.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/log.h"
#include "devices/device.h"

#define SECTOR_SIZE 512
#define DATA_SEGMENTS_MAX 256
#define DISCARD_SECTORS_MAX (GIB / SECTOR_SIZE)
#define DISCARD_ALIGNMENT (4 * KIB / SECTOR_SIZE)
/* A read from the host's cache is a copy. Several of this size are worth waking a thread each. */
#define LARGE_TRANSFER_MIN (256 * KIB)
#define FULL_RETRY_NS (250 * NS_PER_MS)

struct blk_request {
    struct loop_op op;
    struct blk *blk;
    struct blk_request *next; /* in `spare` or `parked` */
    uint32_t type;
    uint64_t offset, length; /* what is still to be done */
    uint32_t written;
    uint8_t *status;
    struct virtq_request chain;
};

struct blk {
    struct device device;
    int fd;
    bool read_only;
    struct virtio_blk_config config;
    struct blk_request *spare;
    struct blk_request *parked; /* writes that wait for room on the host */
    uint64_t retry_time;
};

static void finish(struct blk_request *request, uint8_t status)
{
    struct blk *blk = request->blk;

    *request->status = status;
    virtq_push(device_queue(&blk->device, 0), request->chain.head, request->written + 1);
    request->next = blk->spare;
    blk->spare = request;
}

static struct cursor *data_of(struct blk_request *request)
{
    return request->type == VIRTIO_BLK_T_IN ? &request->chain.writable : &request->chain.readable;
}

static bool is_one_of_several_large(struct blk_request *request, size_t size)
{
    return size >= LARGE_TRANSFER_MIN &&
           virtq_outstanding(device_queue(&request->blk->device, 0)) > 1;
}

static void submit(struct blk_request *request)
{
    struct io_uring_sqe *sqe = loop_prepare(&request->blk->device.loop, &request->op);
    const struct backend *backend = &request->blk->device.backend;
    const struct cursor *data = data_of(request);
    int fd = request->blk->fd;

    if (request->type == VIRTIO_BLK_T_IN)
        io_uring_prep_readv(sqe, fd, data->iov, data->count, request->offset);
    else if (request->type == VIRTIO_BLK_T_OUT)
        io_uring_prep_writev(sqe, fd, data->iov, data->count, request->offset);
    else if (request->type == VIRTIO_BLK_T_FLUSH)
        io_uring_prep_fsync(sqe, fd, IORING_FSYNC_DATASYNC);
    else
        io_uring_prep_fallocate(sqe, fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                                (off_t)request->offset, (off_t)request->length);
    if (request->type == VIRTIO_BLK_T_IN && is_one_of_several_large(request, data->left))
        loop_offload(&request->blk->device.loop, sqe);
    /* A driver that has declined flushes counts a completed write as stable (5.2.6.2). */
    if (request->type == VIRTIO_BLK_T_OUT &&
        backend->offered_features & ~backend->features & BIT(VIRTIO_BLK_F_FLUSH))
        sqe->rw_flags = RWF_DSYNC;
}

/* A failed write would cost the guest its filesystem, so it waits, and the supervisor is told. */
static void park(struct blk_request *request)
{
    struct blk *blk = request->blk;
    struct devices_report report = {DEVICES_DISK_FULL};

    if (!blk->parked) {
        blk->retry_time = clock_ns() + FULL_RETRY_NS;
        fd_send(DEVICES_SETUP_FD, &report, sizeof(report), NULL, 0, MSG_DONTWAIT);
    }
    request->next = blk->parked;
    blk->parked = request;
}

static void completed(struct loop_op *op, int result)
{
    struct blk_request *request = container_of(op, struct blk_request, op);
    bool moves_data = request->type == VIRTIO_BLK_T_IN || request->type == VIRTIO_BLK_T_OUT;

    if (request->type == VIRTIO_BLK_T_OUT && (result == -ENOSPC || result == -EDQUOT))
        return park(request);
    if (request->type == VIRTIO_BLK_T_DISCARD && result == -EOPNOTSUPP)
        return finish(request, VIRTIO_BLK_S_UNSUPP);
    if (result < 0 || (moves_data && result == 0)) {
        log_limited("blk: a request failed: %s", strerror(result ? -result : ENODATA));
        return finish(request, VIRTIO_BLK_S_IOERR);
    }
    if (is_one_of_several_large(request, (size_t)result)) /* workers are copying the others */
        loop_skip_spin(&request->blk->device.loop);
    if (moves_data) {
        cursor_skip(data_of(request), (size_t)result);
        request->offset += (unsigned)result;
        if (request->type == VIRTIO_BLK_T_IN)
            request->written += (unsigned)result;
        if (data_of(request)->left)
            return submit(request);
    }
    finish(request, VIRTIO_BLK_S_OK);
}

static bool set_range(struct blk_request *request, uint64_t sector, uint64_t length)
{
    uint64_t capacity = request->blk->config.capacity;

    request->offset = sector * SECTOR_SIZE;
    request->length = length;
    return length && length % SECTOR_SIZE == 0 && sector <= capacity &&
           length / SECTOR_SIZE <= capacity - sector;
}

/* Returns the status with which to refuse the request, or VIRTIO_BLK_S_OK. */
static uint8_t decode(struct blk_request *request)
{
    struct virtio_blk_outhdr header;
    struct virtio_blk_discard_write_zeroes range;
    bool valid;

    if (!cursor_read(&request->chain.readable, &header, sizeof(header)))
        return VIRTIO_BLK_S_IOERR;
    request->type = header.type;
    switch (header.type) {
    case VIRTIO_BLK_T_FLUSH:
        return VIRTIO_BLK_S_OK;
    case VIRTIO_BLK_T_IN:
    case VIRTIO_BLK_T_OUT:
        valid = set_range(request, header.sector, data_of(request)->left);
        break;
    case VIRTIO_BLK_T_DISCARD:
        if (!cursor_read(&request->chain.readable, &range, sizeof(range)))
            return VIRTIO_BLK_S_IOERR;
        if (range.flags || request->chain.readable.left)
            return VIRTIO_BLK_S_UNSUPP;
        valid = set_range(request, range.sector, (uint64_t)range.num_sectors * SECTOR_SIZE);
        break;
    default:
        return VIRTIO_BLK_S_UNSUPP;
    }
    if (request->blk->read_only && header.type != VIRTIO_BLK_T_IN)
        return VIRTIO_BLK_S_IOERR;
    return valid ? VIRTIO_BLK_S_OK : VIRTIO_BLK_S_IOERR;
}

static void blk_kick(struct device *device, unsigned index)
{
    struct blk *blk = container_of(device, struct blk, device);
    struct virtq *queue = device_queue(device, index);

    for (;;) {
        if (!blk->spare)
            blk->spare = must_alloc(sizeof(*blk->spare));

        struct blk_request *request = blk->spare;
        if (!virtq_pop(queue, &request->chain))
            return;
        request->status = cursor_take_last(&request->chain.writable);
        if (!request->status) {
            virtq_unpop(queue, 1);
            return virtq_break(queue, "a request has no room for its status");
        }
        blk->spare = request->next;
        request->op.complete = completed;
        request->blk = blk;
        request->written = 0;

        uint8_t status = decode(request);
        if (status == VIRTIO_BLK_S_OK)
            submit(request);
        else
            finish(request, status);
    }
}

static uint64_t blk_turn(struct device *device)
{
    struct blk *blk = container_of(device, struct blk, device);

    if (blk->parked && clock_ns() < blk->retry_time)
        return blk->retry_time;
    for (; blk->parked; blk->parked = blk->parked->next)
        submit(blk->parked);
    return LOOP_NO_DEADLINE;
}

static struct device *blk_create(const struct devices_attach *attach, int fd,
                                 struct confine_grants *grants, struct error *err)
{
    struct stat file;

    (void)grants;
    if (fstat(fd, &file) < 0) {
        error_errno(err, "cannot measure the disk");
        return NULL;
    }

    struct blk *blk = must_alloc(sizeof(*blk));
    struct backend *backend = &blk->device.backend;
    blk->fd = fd;
    blk->read_only = (fcntl(fd, F_GETFL) & O_ACCMODE) == O_RDONLY;
    blk->config = (struct virtio_blk_config){
        .capacity = (uint64_t)file.st_size / SECTOR_SIZE,
        .seg_max = DATA_SEGMENTS_MAX,
        .num_queues = 1,
        .max_discard_sectors = DISCARD_SECTORS_MAX,
        .max_discard_seg = 1,
        .discard_sector_alignment = DISCARD_ALIGNMENT,
    };
    backend->config = &blk->config;
    backend->config_size = sizeof(blk->config);
    backend->offered_features =
        BIT(VIRTIO_BLK_F_SEG_MAX) | BIT(blk->read_only ? VIRTIO_BLK_F_RO : VIRTIO_BLK_F_DISCARD);
    if (!blk->read_only && !(attach->flags & DEVICES_THROWAWAY))
        backend->offered_features |= BIT(VIRTIO_BLK_F_FLUSH);
    return &blk->device;
}

static const uint8_t opcodes[] = {IORING_OP_READV, IORING_OP_WRITEV, IORING_OP_FSYNC,
                                  IORING_OP_FALLOCATE};

const struct device_ops blk_ops = {
    .name = "blk",
    .queue_count = 1,
    .opcodes = opcodes,
    .opcode_count = ARRAY_SIZE(opcodes),
    .create = blk_create,
    .kick = blk_kick,
    .turn = blk_turn,
};
