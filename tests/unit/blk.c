/* virtio-blk in the real, confined device process, with the test driver as its guest. */
#include <fcntl.h>
#include <linux/virtio_blk.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/spawn.h"
#include "tests/driver/driver.h"
#include "tests/unit/unit.h"

#define SECTOR 512
#define DISK_SIZE (4 * MIB)
#define SECTORS (DISK_SIZE / SECTOR)
#define UNTOUCHED 0xee

static struct driver driver;
static pid_t device;
static int disk;
static uint8_t content[DISK_SIZE]; /* what the disk should hold */
static struct virtio_blk_outhdr *header;
static uint8_t *data, *status;

static void attach(int mode, uint32_t flags, uint64_t ring_features)
{
    int socket;

    for (size_t i = 0; i < DISK_SIZE; i++)
        content[i] = (uint8_t)(i / SECTOR + i % 251);
    disk = open("disk", O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    assert_int_equal(fd_write_all(disk, content, DISK_SIZE), 0);

    AUTO_CLOSE int opened = open("disk", mode | O_CLOEXEC);
    struct driver_options options = {.queue_count = 1,
                                     .features = ring_features | BIT(VIRTIO_BLK_F_RO) |
                                                 BIT(VIRTIO_BLK_F_FLUSH) |
                                                 BIT(VIRTIO_BLK_F_DISCARD)};
    device = driver_spawn_device(DEVICES_BLK, flags, opened, &socket);
    driver_open(&driver, socket, &options);
    header = driver_alloc(&driver, sizeof(*header));
    data = driver_alloc(&driver, 2 * MIB);
    status = driver_alloc(&driver, 1);
}

/* Every test ends by showing that the disk changed where it should have, and nowhere else. */
static int detach(void **state)
{
    static uint8_t found[DISK_SIZE + 1];

    (void)state;
    driver_close(&driver);
    assert_int_equal(spawn_wait(device), 0);
    assert_int_equal(pread(disk, found, sizeof(found), 0), DISK_SIZE);
    assert_true(memcmp(found, content, DISK_SIZE) == 0);
    return close(disk);
}

/* Laid out as Linux does it. Returns the status. */
static uint8_t request(uint32_t type, uint64_t sector, size_t size)
{
    struct iovec buffers[] = {{header, sizeof(*header)}, {data, size}, {status, 1}};
    bool reads = type == VIRTIO_BLK_T_IN;

    *header = (struct virtio_blk_outhdr){.type = type, .sector = sector};
    *status = UNTOUCHED;
    uint32_t written = driver_call(&driver, 0, buffers, reads ? 1 : 2, reads ? 2 : 1);
    assert_int_equal(written, reads && *status == VIRTIO_BLK_S_OK ? size + 1 : 1);
    return *status;
}

static uint8_t discard(uint64_t sector, uint32_t count, uint32_t flags)
{
    struct virtio_blk_discard_write_zeroes range = {sector, count, flags};

    memcpy(data, &range, sizeof(range));
    return request(VIRTIO_BLK_T_DISCARD, 0, sizeof(range));
}

static void assert_reads(uint64_t sector, size_t size)
{
    assert_int_equal(request(VIRTIO_BLK_T_IN, sector, size), VIRTIO_BLK_S_OK);
    assert_true(memcmp(data, &content[sector * SECTOR], size) == 0);
}

static void assert_writes(uint64_t sector, size_t size, uint8_t byte)
{
    memset(data, byte, size);
    memset(&content[sector * SECTOR], byte, size);
    assert_int_equal(request(VIRTIO_BLK_T_OUT, sector, size), VIRTIO_BLK_S_OK);
}

TEST(the_configuration_gives_the_size)
{
    struct virtio_blk_config config;
    struct error err;

    attach(O_RDWR, 0, VIRTQ_FEATURES);
    assert_int_equal(frontend_get_config(&driver.frontend, &config, sizeof(config), &err), 0);
    assert_int_equal(config.capacity, SECTORS);
    assert_in_range(config.seg_max, 1, VIRTQ_SEGMENTS_MAX - 2);
    assert_int_equal(driver.features,
                     VIRTQ_FEATURES | BIT(VIRTIO_BLK_F_FLUSH) | BIT(VIRTIO_BLK_F_DISCARD));
}

TEST(what_is_written_is_read_back)
{
    attach(O_RDWR, 0, VIRTQ_FEATURES);
    assert_writes(0, SECTOR, 'a');
    assert_writes(7, MIB, 'b');
    assert_writes(SECTORS - 1, SECTOR, 'c');
    assert_int_equal(request(VIRTIO_BLK_T_FLUSH, 0, 0), VIRTIO_BLK_S_OK);
    assert_reads(0, 2 * MIB);
    assert_reads(SECTORS - 2, 2 * SECTOR);
}

TEST(large_reads_that_come_together_each_get_their_own_data)
{
    enum {
        READS = 4,
        SIZE = 512 * KIB
    };

    attach(O_RDONLY, 0, VIRTQ_FEATURES);

    struct virtio_blk_outhdr *headers = driver_alloc(&driver, READS * sizeof(*headers));
    uint8_t *statuses = memset(driver_alloc(&driver, READS), UNTOUCHED, READS);
    for (size_t i = 0; i < READS; i++) {
        struct iovec buffers[] = {
            {&headers[i], sizeof(*headers)}, {&data[i * SIZE], SIZE}, {&statuses[i], 1}};

        headers[i] = (struct virtio_blk_outhdr){VIRTIO_BLK_T_IN, .sector = i * SIZE / SECTOR};
        driver_add(&driver, 0, buffers, 1, 2, &statuses[i]);
    }
    driver_kick(&driver, 0);
    for (size_t i = 0; i < READS; i++)
        assert_int_equal(*(uint8_t *)driver_wait(&driver, 0, NULL), VIRTIO_BLK_S_OK);
    assert_true(memcmp(data, content, (size_t)READS * SIZE) == 0);
}

TEST(a_guest_may_use_no_ring_feature)
{
    attach(O_RDWR, 0, BIT(VIRTIO_F_VERSION_1));
    assert_writes(1, SECTOR, 'a');
    assert_reads(0, 4 * KIB);
}

TEST(a_throwaway_disk_asks_for_no_flushes)
{
    attach(O_RDWR, DEVICES_THROWAWAY, VIRTQ_FEATURES);
    assert_false(driver.features & BIT(VIRTIO_BLK_F_FLUSH));
}

TEST(a_discard_gives_space_back)
{
    struct stat before, after;

    attach(O_RDWR, 0, VIRTQ_FEATURES);
    fstat(disk, &before);
    assert_int_equal(discard(MIB / SECTOR, MIB / SECTOR, 0), VIRTIO_BLK_S_OK);
    memset(&content[MIB], 0, MIB);
    fstat(disk, &after);
    assert_true(after.st_blocks < before.st_blocks);
}

TEST(a_read_only_disk_never_changes)
{
    attach(O_RDONLY, 0, VIRTQ_FEATURES);
    assert_int_equal(driver.features, VIRTQ_FEATURES | BIT(VIRTIO_BLK_F_RO));
    assert_int_equal(request(VIRTIO_BLK_T_OUT, 0, SECTOR), VIRTIO_BLK_S_IOERR);
    assert_int_equal(discard(0, 8, 0), VIRTIO_BLK_S_IOERR);
    assert_reads(0, SECTOR);
}

TEST(nothing_reaches_past_the_last_sector)
{
    /* The third is sector 0, if its offset in bytes is allowed to wrap. */
    static const uint64_t sectors[] = {SECTORS - 1, SECTORS, BIT(55), UINT64_MAX};

    attach(O_RDWR, 0, VIRTQ_FEATURES);
    for (size_t i = 0; i < ARRAY_SIZE(sectors); i++) {
        assert_int_equal(request(VIRTIO_BLK_T_IN, sectors[i], 2 * SECTOR), VIRTIO_BLK_S_IOERR);
        assert_int_equal(request(VIRTIO_BLK_T_OUT, sectors[i], 2 * SECTOR), VIRTIO_BLK_S_IOERR);
        assert_int_equal(discard(sectors[i], 2, 0), VIRTIO_BLK_S_IOERR);
    }
    assert_int_equal(discard(1, UINT32_MAX, 0), VIRTIO_BLK_S_IOERR);
}

TEST(malformed_requests_fail_alone)
{
    attach(O_RDWR, 0, VIRTQ_FEATURES);
    assert_int_equal(request(VIRTIO_BLK_T_OUT, 0, SECTOR + 1), VIRTIO_BLK_S_IOERR);
    assert_int_equal(request(VIRTIO_BLK_T_DISCARD, 0, 15), VIRTIO_BLK_S_IOERR);
    assert_int_equal(request(VIRTIO_BLK_T_DISCARD, 0, 32), VIRTIO_BLK_S_UNSUPP);
    assert_int_equal(discard(0, 8, VIRTIO_BLK_WRITE_ZEROES_FLAG_UNMAP), VIRTIO_BLK_S_UNSUPP);
    assert_int_equal(request(UINT32_MAX, 0, SECTOR), VIRTIO_BLK_S_UNSUPP);

    driver_call(&driver, 0, (struct iovec[]){{header, sizeof(*header) - 1}, {status, 1}}, 1, 1);
    assert_int_equal(*status, VIRTIO_BLK_S_IOERR);
    assert_reads(0, SECTOR);
}

TEST(a_request_may_be_cut_anywhere)
{
    struct virtio_blk_outhdr write = {.type = VIRTIO_BLK_T_OUT, .sector = 3};
    struct iovec buffers[VIRTQ_SEGMENTS_MAX];
    size_t pieces = (sizeof(write) + SECTOR) / 3;

    /* Three bytes each, so that one buffer holds the end of the header and the start of the data.
     */
    attach(O_RDWR, 0, VIRTQ_FEATURES);
    memset(mempcpy(data, &write, sizeof(write)), 'a', SECTOR);
    memset(&content[3 * SECTOR], 'a', SECTOR);
    for (size_t i = 0; i < pieces; i++)
        buffers[i] = (struct iovec){&data[3 * i], 3};
    buffers[pieces] = (struct iovec){status, 1};
    *status = UNTOUCHED;
    driver_call(&driver, 0, buffers, pieces, 1);
    assert_int_equal(*status, VIRTIO_BLK_S_OK);

    /* The data and the status in one buffer. */
    *header = (struct virtio_blk_outhdr){.type = VIRTIO_BLK_T_IN, .sector = 4};
    driver_call(&driver, 0, (struct iovec[]){{header, sizeof(*header)}, {data, SECTOR + 1}}, 1, 1);
    assert_memory_equal(data, &content[4 * SECTOR], SECTOR);
    assert_int_equal(data[SECTOR], VIRTIO_BLK_S_OK);
}

TEST(a_request_with_no_status_breaks_the_queue_until_a_reset)
{
    attach(O_RDWR, 0, VIRTQ_FEATURES);
    *header = (struct virtio_blk_outhdr){.type = VIRTIO_BLK_T_OUT};
    *status = UNTOUCHED;
    driver_add(&driver, 0, (struct iovec[]){{header, 1}, {status, 1}}, 1, 1, status);
    driver_add(&driver, 0, (struct iovec[]){{header, sizeof(*header)}, {data, SECTOR}}, 2, 0, data);
    driver_add(&driver, 0, (struct iovec[]){{header, 1}, {data, 1}}, 1, 1, data);
    driver_kick(&driver, 0);
    assert_ptr_equal(driver_wait(&driver, 0, NULL), status);
    driver_reset(&driver);
    assert_int_equal(*data, 0);
    assert_reads(0, SECTOR);
}

TEST(a_reset_waits_for_a_full_queue_of_writes)
{
    enum {
        DEPTH = 256,
        SIZE = 8 * KIB
    };

    attach(O_RDWR, 0, VIRTQ_FEATURES);
    struct virtio_blk_outhdr *headers = driver_alloc(&driver, DEPTH * sizeof(*headers));
    uint8_t *statuses = memset(driver_alloc(&driver, DEPTH), UNTOUCHED, DEPTH);
    for (size_t i = 0; i < DEPTH; i++) {
        struct iovec buffers[] = {{&headers[i], sizeof(*headers)},
                                  {memset(&data[i * SIZE], (int)i, SIZE), SIZE},
                                  {&statuses[i], 1}};

        headers[i] = (struct virtio_blk_outhdr){VIRTIO_BLK_T_OUT, 0, i * SIZE / SECTOR};
        driver_add(&driver, 0, buffers, 2, 1, &headers[i]);
    }
    memcpy(content, data, DEPTH * SIZE);
    driver_kick(&driver, 0);
    driver_wait(&driver, 0, NULL);
    driver_reset(&driver);
    for (size_t i = 0; i < DEPTH; i++)
        assert_int_equal(statuses[i], VIRTIO_BLK_S_OK);
}

TEST(a_file_that_has_shrunk_gives_an_error)
{
    attach(O_RDWR, 0, VIRTQ_FEATURES);
    assert_int_equal(ftruncate(disk, DISK_SIZE - SECTOR), 0);
    assert_int_equal(request(VIRTIO_BLK_T_IN, SECTORS - 1, SECTOR), VIRTIO_BLK_S_IOERR);
    assert_writes(SECTORS - 1, SECTOR, 'a');
}

int main(void)
{
    return unit_run(NULL, detach);
}
