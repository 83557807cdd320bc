/* The device's end of vhost-user, against a VMM that lies. The vmm target has the other end. */
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <unistd.h>

#include "tests/fuzz/fuzz.h"
#include "virtio/backend.h"

#define MEMORY_SIZE (64 * KIB)
#define MESSAGES_MAX 64 /* they and their answers fit in the socket */

static void start(struct backend *backend, unsigned index, int kick_fd)
{
    struct virtq *queue = &backend->queues[index];
    struct virtq_request request;

    assert(kick_fd >= 0);
    for (int i = 0; i < 4 && virtq_pop(queue, &request); i++) {
        uint8_t *last = cursor_take_last(&request.writable);
        if (last)
            *last = 1;
        virtq_push(queue, request.head, 0);
    }
}

static void stop(struct backend *backend, unsigned index)
{
    assert(index < backend->queue_count);
}

static void save(struct backend *backend, struct buffer *state)
{
    buffer_append(state, backend->config, backend->config_size);
}

static int load(struct backend *backend, struct buffer *state, struct error *err)
{
    (void)backend;
    return state->length % 2 ? error_set(err, "odd") : 0;
}

/* 'w' writes guest memory. 'm' is a message with that many memory files, 'e' one with eventfds. */
static void send_steps(struct input *script, int socket)
{
    AUTO_CLOSE int memory = fuzz_file("", 0), event = eventfd(0, EFD_NONBLOCK);
    struct input step;
    char letter;

    require(ftruncate(memory, MEMORY_SIZE) == 0);
    for (int i = 0; i < MESSAGES_MAX && (letter = input_step(script, &step)); i++) {
        unsigned number = input_number(&step, 1);
        int fds[FD_PASS_MAX];

        for (int n = 0; n < FD_PASS_MAX; n++)
            fds[n] = letter == 'm' ? memory : event;
        if (letter == 'w')
            require(pwrite(memory, step.at, step.left, number * 64) >= 0);
        else
            require(!fd_send(socket, step.at, MIN(step.left, 512), fds, number % FD_PASS_MAX, 0));
    }
    shutdown(socket, SHUT_WR);
}

void fuzz_one(struct input *script)
{
    static const struct backend_ops ops = {start, stop, save, load};
    int ends[2];

    fuzz_socket_pair(SOCK_STREAM, ends);
    struct backend backend = {"fuzz", &ops, ends[1], 1, 2, "config", .config_size = 6};
    backend_init(&backend);
    send_steps(script, ends[0]);
    require(backend_serve(&backend, &fuzz_error) != 1);

    for (unsigned i = 0; i < backend.memory.count; i++)
        munmap(backend.memory.regions[i].host, backend.memory.regions[i].size);
    for (unsigned i = 0; i < backend.queue_count; i++) {
        fd_close(&backend.rings[i].kick_fd);
        fd_close(&backend.queues[i].call_fd);
    }
    close(ends[0]);
    close(ends[1]);
}
