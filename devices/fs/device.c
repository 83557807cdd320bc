/* The file server as a device: its setup, its two queues and its timer. */
#include <fcntl.h>
#include <linux/virtio_fs.h>
#include <sys/resource.h>

#include "base/clock.h"
#include "base/fd.h"
#include "devices/fs/server.h"

#define QUEUES 2 /* one for FUSE_FORGET, and one for all that is answered */

static const struct virtio_fs_config config = {.tag = FS_TAG, .num_request_queues = QUEUES - 1};

static void kick(struct device *device, unsigned queue)
{
    struct fs *fs = container_of(device, struct fs, device);

    for (;;) {
        if (LIST_EMPTY(&fs->spare)) {
            struct fs_request *fresh = must_alloc(sizeof(*fresh));

            LIST_INSERT_HEAD(&fs->spare, fresh, peers);
        }

        struct fs_request *request = LIST_FIRST(&fs->spare);
        if (!virtq_pop(device_queue(device, queue), &request->chain))
            return;
        LIST_REMOVE(request, peers);
        request->fs = fs;
        request->queue = queue;
        fs_dispatch(request);
    }
}

static void stop(struct device *device, unsigned queue)
{
    watch_stop(container_of(device, struct fs, device), queue);
}

static uint64_t turn(struct device *device)
{
    struct fs *fs = container_of(device, struct fs, device);

    mounts_look(fs);
    channel_take_news(fs);
    watch_deliver(fs);
    if (fs->cache.expiry && clock_ns() >= fs->cache.expiry)
        fs_cache_clear(fs);

    uint64_t next_report = locks_report(fs);
    return MIN(fs->cache.expiry ?: LOOP_NO_DEADLINE, MIN(next_report, fs->next_look_ns));
}

static void begin(struct device *device)
{
    struct fs *fs = container_of(device, struct fs, device);

    channel_begin(fs);
    watch_begin(fs);
}

/* Half of the process's descriptors are for open files, and an eighth for the cache. */
static void share_out_descriptors(struct fs *fs)
{
    struct rlimit files;

    getrlimit(RLIMIT_NOFILE, &files);
    fs->handle_limit = (unsigned)MIN(files.rlim_cur / 2, FS_NODES_MAX);
    fs->cache.size = (unsigned)MAX(MIN(files.rlim_cur / 8, FS_CACHE_SLOTS), 4);
}

static struct device *create(const struct devices_attach *attach, int channel,
                             struct confine_grants *grants, struct error *err)
{
    static struct fs server; /* its large tables cost nothing until they are used */
    struct fs *fs = &server;

    (void)attach;
    fs->channel = channel;
    fs->retry.fd = -1;
    fs->next_look_ns = LOOP_NO_DEADLINE;
    fs->device.backend.config = &config;
    fs->device.backend.config_size = sizeof(config);
    share_out_descriptors(fs);
    node_make_root(fs, NODE_ROOT, 0, NULL);
    fs->own_fds = open("/proc/self/fd", O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (fs->own_fds < 0) {
        error_errno(err, "cannot open /proc/self/fd");
        return NULL;
    }
    if (channel_receive_setup(fs, grants, err) < 0 || watch_init(fs, err) < 0 ||
        sync_init(fs, err) < 0)
        return NULL;
    return &fs->device;
}

static const uint8_t opcodes[] = {IORING_OP_READV, IORING_OP_WRITEV, IORING_OP_FSYNC,
                                  IORING_OP_FALLOCATE};

const struct device_ops fs_ops = {
    .name = "fs",
    .queue_count = QUEUES,
    .opcodes = opcodes,
    .opcode_count = ARRAY_SIZE(opcodes),
    .create = create,
    .begin = begin,
    .kick = kick,
    .stop = stop,
    .turn = turn,
    .save = fs_save,
    .load = fs_load,
};
