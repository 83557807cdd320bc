/* The block device. A read gives what the file holds, and the file keeps its size. */
#include <linux/virtio_blk.h>
#include <string.h>
#include <unistd.h>

#include "tests/fuzz/guest.h"

#define DISK_SIZE (16 * KIB)

static struct device *device;
static int disk;

void fuzz_setup(void)
{
    disk = fuzz_file("", 0);
    require(ftruncate(disk, DISK_SIZE) == 0);
    device = guest_create(&blk_ops, disk);
}

void guest_answered(const struct guest_answer *answer)
{
    static char held[DISK_SIZE];
    struct virtio_blk_outhdr header;
    struct input request = answer->request;
    uint8_t status = answer->bytes[answer->room - 1];

    assert(status <= VIRTIO_BLK_S_UNSUPP && answer->written);
    input_fill(&request, &header, sizeof(header));
    if (status != VIRTIO_BLK_S_OK || header.type > VIRTIO_BLK_T_OUT)
        return;

    struct input data = header.type ? request : (struct input){answer->bytes, answer->room - 1};
    assert(header.sector < DISK_SIZE / 512 && data.left <= DISK_SIZE);
    require(pread(disk, held, data.left, (off_t)header.sector * 512) == (ssize_t)data.left);
    assert(memcmp(held, data.at, data.left) == 0);
}

void fuzz_one(struct input *script)
{
    struct input step;

    guest_start(device);
    while (input_step(script, &step)) {
        size_t room = input_number(&step, 2), cut = input_number(&step, 1);
        guest_offer(device, 0, step, room, cut);
        guest_settle(device, 0);
    }
    guest_stop(device);
    require(lseek(disk, 0, SEEK_END) == DISK_SIZE);
}
