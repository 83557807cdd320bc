#include "tests/driver/fuse.h"

#include <fcntl.h>
#include <string.h>

#define REQUEST_SIZE (128 * KIB)
#define FORGET_QUEUE 0

struct forget {
    struct fuse_in_header header;
    struct fuse_forget_in in;
};

static int exchange(struct client *client, struct fuse_in_header header, size_t size,
                    size_t outgoing, size_t room)
{
    static uint64_t unique;
    struct iovec buffers[4] = {{client->request, sizeof(header) + size}};
    unsigned readable = 1;

    header.len = (uint32_t)(sizeof(header) + size + outgoing);
    header.unique = unique += 2;
    header.pid = client->pid;
    memcpy(client->request, &header, sizeof(header));
    if (outgoing)
        buffers[readable++] = (struct iovec){client->outgoing, outgoing};
    buffers[readable] = (struct iovec){client->reply, sizeof(*client->reply)};
    buffers[readable + 1] = (struct iovec){client->data, room};

    uint32_t written = driver_call(&client->driver, CLIENT_QUEUE, buffers, readable, 2);
    if (written != client->reply->len || client->reply->unique != header.unique)
        driver_fail("the reply to opcode %u has a wrong header", header.opcode);
    return client->reply->error ?: (int)(written - sizeof(*client->reply));
}

int client_call(struct client *client, uint32_t opcode, uint64_t node, const void *in, size_t size,
                const char *first, const char *second)
{
    char *start = client->request + sizeof(struct fuse_in_header);
    char *end = size ? mempcpy(start, in, size) : start;

    if (first)
        end = stpcpy(end, first) + 1;
    if (second)
        end = stpcpy(end, second) + 1;
    return exchange(client, (struct fuse_in_header){.opcode = opcode, .nodeid = node},
                    (size_t)(end - start), 0, CLIENT_DATA_SIZE);
}

void client_open(struct client *client, int socket, uint64_t flags)
{
    struct fuse_init_in in = {
        .major = FUSE_KERNEL_VERSION,
        .minor = FUSE_KERNEL_MINOR_VERSION,
        .flags = (uint32_t)flags | FUSE_INIT_EXT | FUSE_ASYNC_READ | FUSE_BIG_WRITES |
                 FUSE_MAX_PAGES | FUSE_DO_READDIRPLUS | FUSE_ATOMIC_O_TRUNC,
        .flags2 = (uint32_t)(flags >> 32),
    };

    *client = (struct client){.pid = 1};
    driver_open(&client->driver, socket,
                &(struct driver_options){.features = VIRTQ_FEATURES, .queue_count = 2});
    client->request = driver_alloc(&client->driver, REQUEST_SIZE);
    client->reply = driver_alloc(&client->driver, sizeof(*client->reply));
    client->data = driver_alloc(&client->driver, CLIENT_DATA_SIZE);
    client->outgoing = driver_alloc(&client->driver, CLIENT_DATA_SIZE);
    if (client_call(client, FUSE_INIT, 0, &in, sizeof(in), NULL, NULL) < 0)
        driver_fail("FUSE_INIT failed");
}

void client_forget(struct client *client, uint64_t node, uint64_t lookups)
{
    struct driver *driver = &client->driver;
    struct forget *forget = driver_poll(driver, FORGET_QUEUE, NULL);

    if (!forget)
        forget = driver->queues[FORGET_QUEUE].free_count ? driver_alloc(driver, sizeof(*forget))
                                                         : driver_wait(driver, FORGET_QUEUE, NULL);
    *forget = (struct forget){{sizeof(*forget), FUSE_FORGET, .nodeid = node}, {lookups}};
    driver_add(driver, FORGET_QUEUE, &(struct iovec){forget, sizeof(*forget)}, 1, 0, forget);
    driver_kick(driver, FORGET_QUEUE);
}

int64_t client_lookup(struct client *client, uint64_t directory, const char *name)
{
    int result = client_call(client, FUSE_LOOKUP, directory, NULL, 0, name, NULL);

    if (result < 0)
        return result == -ENOENT ? 0 : result;
    return (int64_t)((const struct fuse_entry_out *)client->data)->nodeid;
}

int client_create(struct client *client, uint64_t directory, const char *name,
                  struct client_file *file)
{
    struct fuse_create_in in = {.flags = O_RDWR | O_CREAT | O_EXCL, .mode = S_IFREG | 0644};
    const struct fuse_entry_out *entry = (const struct fuse_entry_out *)client->data;
    const struct fuse_open_out *out = (const struct fuse_open_out *)(entry + 1);
    int result = client_call(client, FUSE_CREATE, directory, &in, sizeof(in), name, NULL);

    *file = (struct client_file){entry->nodeid, out->fh, out->open_flags};
    return MIN(result, 0);
}

int client_open_file(struct client *client, uint64_t node, uint32_t flags, struct client_file *file)
{
    struct fuse_open_in in = {.flags = flags};
    const struct fuse_open_out *out = (const struct fuse_open_out *)client->data;
    int result = client_call(client, FUSE_OPEN, node, &in, sizeof(in), NULL, NULL);

    *file = (struct client_file){node, out->fh, out->open_flags};
    return MIN(result, 0);
}

int client_release(struct client *client, struct client_file file)
{
    struct fuse_release_in in = {.fh = file.handle};

    return client_call(client, FUSE_RELEASE, file.node, &in, sizeof(in), NULL, NULL);
}

int client_read(struct client *client, struct client_file file, uint64_t offset, uint32_t size)
{
    struct fuse_read_in in = {.fh = file.handle, .offset = offset, .size = size};

    memcpy(client->request + sizeof(struct fuse_in_header), &in, sizeof(in));
    return exchange(client, (struct fuse_in_header){.opcode = FUSE_READ, .nodeid = file.node},
                    sizeof(in), 0, size);
}

int client_write(struct client *client, struct client_file file, uint64_t offset, uint32_t size)
{
    struct fuse_write_in in = {.fh = file.handle, .offset = offset, .size = size};
    const struct fuse_write_out *out = (const struct fuse_write_out *)client->data;

    memcpy(client->request + sizeof(struct fuse_in_header), &in, sizeof(in));

    int result =
        exchange(client, (struct fuse_in_header){.opcode = FUSE_WRITE, .nodeid = file.node},
                 sizeof(in), size, sizeof(*out));
    return result < 0 ? result : (int)out->size;
}
