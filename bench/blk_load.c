/*
 * Usage: blk-load device|socket PATH read|write random|sequential SIZE DEPTH MILLISECONDS
 *
 * Keeps DEPTH requests in flight, to our device on the file PATH or to the back end listening at
 * PATH, and prints the requests completed each second. Data lies in separate pages, as a guest's.
 */
#include <fcntl.h>
#include <linux/virtio_blk.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "tests/driver/driver.h"

#define SECTOR 512
#define PAGE 4096
#define QUEUE_SIZE 256
#define PAGES_MAX 256

struct request {
    struct virtio_blk_outhdr header;
    uint8_t status;
    struct iovec buffers[PAGES_MAX + 2];
};

struct load {
    struct driver driver;
    bool writes, random;
    unsigned pages;
    uint64_t blocks, next;
};

static struct request *make_request(struct load *load)
{
    struct request *request = driver_alloc(&load->driver, sizeof(*request));
    char *pages = driver_alloc(&load->driver, (size_t)load->pages * PAGE);

    request->buffers[0] = (struct iovec){&request->header, sizeof(request->header)};
    for (size_t i = 0; i < load->pages; i++)
        request->buffers[load->pages - i] = (struct iovec){memset(&pages[i * PAGE], 1, PAGE), PAGE};
    request->buffers[load->pages + 1] = (struct iovec){&request->status, 1};
    return request;
}

static void add(struct load *load, struct request *request)
{
    uint64_t block = (load->random ? (uint64_t)random() : load->next++) % load->blocks;
    unsigned readable = 1 + (load->writes ? load->pages : 0);

    request->header.type = load->writes ? VIRTIO_BLK_T_OUT : VIRTIO_BLK_T_IN;
    request->header.sector = block * load->pages * (PAGE / SECTOR);
    request->status = UINT8_MAX;
    driver_add(&load->driver, 0, request->buffers, readable, load->pages + 2 - readable, request);
}

static double run(struct load *load, unsigned depth, uint64_t duration)
{
    for (unsigned i = 0; i < depth; i++)
        add(load, make_request(load));

    uint64_t start = clock_ns(), completed = 0;
    while (depth) {
        driver_kick(&load->driver, 0);

        struct request *request = driver_wait(&load->driver, 0, NULL);
        bool goes_on = clock_ns() - start < duration;
        for (; request; request = driver_poll(&load->driver, 0, NULL), completed++) {
            if (request->status != VIRTIO_BLK_S_OK)
                driver_fail("a request gave the status %u", request->status);
            if (goes_on)
                add(load, request);
            else
                depth--;
        }
    }
    return (double)completed * NS_PER_S / (double)(clock_ns() - start);
}

int main(int argc, char **argv)
{
    struct driver_options options = {.features = VIRTQ_FEATURES | BIT(VIRTIO_BLK_F_FLUSH),
                                     .queue_count = 1,
                                     .queue_size = QUEUE_SIZE};
    struct error err;
    uint64_t sectors;
    int socket;

    if (argc != 8)
        driver_fail("bench/blk.py runs this program");
    struct load load = {.writes = strcmp(argv[3], "write") == 0,
                        .random = strcmp(argv[4], "random") == 0,
                        .pages = MIN(strtoul(argv[5], NULL, 10) / PAGE, PAGES_MAX)};
    if (strcmp(argv[1], "device") == 0)
        driver_spawn_device(DEVICES_BLK, 0, open(argv[2], O_RDWR | O_CLOEXEC), &socket);
    else
        socket = driver_connect(argv[2]);
    driver_open(&load.driver, socket, &options);
    if (frontend_get_config(&load.driver.frontend, &sectors, sizeof(sectors), &err) < 0)
        driver_fail("%s", err.text);
    load.blocks = sectors / (PAGE / SECTOR) / load.pages;

    printf("%f\n", run(&load, strtoul(argv[6], NULL, 10), strtoul(argv[7], NULL, 10) * NS_PER_MS));
    driver_close(&load.driver);
    return EXIT_SUCCESS;
}
