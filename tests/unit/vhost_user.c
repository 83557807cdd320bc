/* The back end of vhost-user, against a front end that lies. */
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "tests/unit/unit.h"
#include "virtio/backend.h"
#include "virtio/vhost_user.h"

#define RAM_SIZE 0x4000
#define USER_ADDRESS 0x70000000

static const char config[] = "abcd";
static struct backend backend;
static struct error err;
static int frontend, ram_fd, event_fd;
static int running_queues;

static void queue_started(struct backend *from, unsigned queue, int kick_fd)
{
    (void)from, (void)queue, (void)kick_fd;
    running_queues++;
}

static void queue_stopped(struct backend *from, unsigned queue)
{
    (void)from, (void)queue;
    running_queues--;
}

static int setup(void **state)
{
    static const struct backend_ops ops = {.start = queue_started, .stop = queue_stopped};
    int pair[2];

    (void)state;
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, pair), 0);
    frontend = pair[0];
    backend = (struct backend){.name = "test",
                               .ops = &ops,
                               .socket = pair[1],
                               .offered_features = BIT(1),
                               .queue_count = 1,
                               .config = config,
                               .config_size = 4};
    backend_init(&backend);
    running_queues = 0;
    event_fd = eventfd(0, 0);
    ram_fd = memfd_create("guest", 0);
    return ftruncate(ram_fd, RAM_SIZE);
}

/* Returns what backend_serve does. `fd` is -1 for none. */
static int ask(struct vhost_user_message message, int fd)
{
    assert_int_equal(vhost_user_send(frontend, &message, &fd, fd >= 0), 0);
    return backend_serve(&backend, &err);
}
#define MESSAGE(name, field, ...)                                                                  \
    ((struct vhost_user_message){.request = VHOST_USER_##name,                                     \
                                 .size = sizeof((struct vhost_user_message){0}.field),             \
                                 .field = __VA_ARGS__})

static struct vhost_user_message answer(void)
{
    struct vhost_user_message message;
    struct fd_list fds;

    assert_int_equal(vhost_user_receive(frontend, &message, &fds, MSG_DONTWAIT), 1);
    assert_true(message.flags & VHOST_USER_REPLY);
    return message;
}

static int share(uint32_t count, uint64_t offset, uint64_t size)
{
    return ask(MESSAGE(SET_MEM_TABLE, memory, {count, 0, {{GIB, size, USER_ADDRESS, offset}}}),
               ram_fd);
}

static void start_queue(uint64_t used_ring)
{
    struct vhost_vring_addr addresses = {.desc_user_addr = USER_ADDRESS,
                                         .avail_user_addr = USER_ADDRESS + 0x1000,
                                         .used_user_addr = used_ring};

    assert_int_equal(share(1, 0, RAM_SIZE), 1);
    assert_int_equal(ask(MESSAGE(SET_VRING_NUM, state, {0, 8}), -1), 1);
    assert_int_equal(ask(MESSAGE(SET_VRING_BASE, state, {0, 42}), -1), 1);
    assert_int_equal(ask(MESSAGE(SET_VRING_ADDR, addresses, addresses), -1), 1);
    assert_int_equal(ask(MESSAGE(SET_VRING_KICK, number, 0), event_fd), 1);
}

static void assert_refused(int result, const char *reason)
{
    assert_int_equal(result, -1);
    if (!strstr(err.text, reason))
        fail_msg("\"%s\" does not say \"%s\"", err.text, reason);
}

TEST(only_offered_features_are_accepted)
{
    assert_int_equal(ask(MESSAGE(GET_FEATURES, number, 0), -1), 1);
    uint64_t offered = answer().number;
    assert_int_equal(offered, BIT(1) | VIRTQ_FEATURES | BIT(VHOST_USER_F_PROTOCOL_FEATURES));
    assert_int_equal(ask(MESSAGE(SET_FEATURES, number, UINT64_MAX), -1), 1);
    assert_int_equal(backend.features, offered);
}

TEST(the_configuration_reads_as_zeros_past_its_end)
{
    assert_int_equal(ask(MESSAGE(GET_CONFIG, config, {2, 4, 0, "????"}), -1), 1);
    struct vhost_user_message message = answer();
    assert_memory_equal(message.config.bytes, "cd\0\0", 4);

    assert_int_equal(ask(MESSAGE(GET_CONFIG, config, {UINT32_MAX, 2, 0, "??"}), -1), 1);
    message = answer();
    assert_memory_equal(message.config.bytes, "\0\0", 2);

    assert_refused(ask(MESSAGE(GET_CONFIG, config, {.size = VHOST_USER_CONFIG_MAX + 1}), -1),
                   "too much");
}

TEST(a_queue_starts_and_stops_once)
{
    start_queue(USER_ADDRESS + 0x2000);
    assert_true(backend.queues[0].running);
    assert_refused(ask(MESSAGE(SET_VRING_KICK, number, 0), event_fd), "twice");
    assert_refused(share(1, 0, RAM_SIZE), "running queue");
    assert_int_equal(running_queues, 1);

    for (int i = 0; i < 2; i++) {
        assert_int_equal(ask(MESSAGE(GET_VRING_BASE, state, {0, 0}), -1), 1);
        assert_int_equal(answer().state.num, 42);
        assert_int_equal(running_queues, 0);
    }
    assert_false(backend.queues[0].running);
}

TEST(a_ring_outside_the_shared_memory_does_not_run)
{
    start_queue(USER_ADDRESS + RAM_SIZE);
    assert_false(backend.queues[0].running);
}

TEST(a_region_must_lie_in_its_file)
{
    assert_refused(share(1, 0, RAM_SIZE + 1), "larger than its file");
    assert_refused(share(1, 0x1000, RAM_SIZE), "larger than its file");
    assert_refused(share(1, UINT64_MAX - 0xfff, 0x2000), "larger than its file");
    assert_refused(share(1, 1, 0x1000), "not whole pages");
    assert_refused(share(1, 0, 0), "not whole pages");
    assert_refused(share(2, 0, RAM_SIZE), "does not match");
    assert_refused(share(UINT32_MAX, 0, RAM_SIZE), "does not match");
    assert_int_equal(backend.memory.count, 0);
}

TEST(unknown_requests_and_queues_are_refused)
{
    assert_refused(ask((struct vhost_user_message){.request = 0}, -1), "not supported");
    assert_refused(ask((struct vhost_user_message){.request = UINT32_MAX}, -1), "not supported");
    assert_refused(ask(MESSAGE(SET_VRING_NUM, state, {1, 8}), -1), "no queue 1");
    assert_refused(ask(MESSAGE(SET_VRING_KICK, number, 0), -1), "no descriptor");
}

TEST(a_descriptor_that_nothing_wants_is_closed)
{
    int pair[2];
    char byte;

    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair), 0);
    assert_int_equal(ask(MESSAGE(SET_FEATURES, number, 0), pair[1]), 1);
    close(pair[1]);
    assert_int_equal(read(pair[0], &byte, 1), 0);
}

TEST(a_malformed_message_is_refused)
{
    static const uint32_t headers[][3] = {
        {VHOST_USER_SET_OWNER, VHOST_USER_VERSION + 1, 0},
        {VHOST_USER_SET_OWNER, VHOST_USER_VERSION, UINT32_MAX},
        {VHOST_USER_SET_FEATURES, VHOST_USER_VERSION, 8}, /* and then nothing */
    };

    assert_int_equal(fd_write_all(frontend, headers, sizeof(headers)), 0);
    close(frontend);
    for (size_t i = 0; i < ARRAY_SIZE(headers); i++)
        assert_refused(backend_serve(&backend, &err), strerror(EPROTO));
    assert_int_equal(backend_serve(&backend, &err), 0);
}

int main(void)
{
    return unit_run(setup, NULL);
}
