/*
 * The virtio devices of one sandbox. It runs twice: as agentvm-devices for the disks and the
 * shares, and as agentvm-net for the network and vsock. Each parses what the guest sends, so it is
 * assumed to fall to the guest one day, and is confined before it reads a byte of that.
 */
#include <malloc.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/limits.h"
#include "base/log.h"
#include "devices/device.h"
#include "devices/fs/deputy.h"

#define DEVICES_MAX 8
#define USUAL_DESCRIPTORS 4096 /* the cache of directories, and a busy guest's files and flows */
#define THREAD_STACK_SIZE (1 * MIB)

static const struct {
    const struct device_ops *ops;
    enum confine_policy policy;
} kinds[DEVICES_KINDS] = {
    [DEVICES_BLK] = {&blk_ops, CONFINE_DEVICES},
    [DEVICES_FS] = {&fs_ops, CONFINE_DEVICES},
    [DEVICES_NET] = {&net_ops, CONFINE_NET},
    [DEVICES_VSOCK] = {&vsock_ops, CONFINE_NET},
};

static struct device *devices[DEVICES_MAX];
static unsigned device_count;
static enum confine_policy policy;
static struct confine_grants grants;

__attribute__((noreturn)) static void fail(const struct error *err)
{
    log_line("%s", err->text);
    _exit(EXIT_FAILURE);
}

static int receive_devices(struct error *err)
{
    struct devices_attach attach;

    do {
        struct fd_list received;
        ssize_t size = fd_receive(DEVICES_SETUP_FD, &attach, sizeof(attach), &received, 0);

        if (size != sizeof(attach) || received.count != 2 || attach.kind >= DEVICES_KINDS ||
            device_count == DEVICES_MAX)
            return error_set(err, "no devices came: agentvm-kvm starts this program itself");
        if (device_count && kinds[attach.kind].policy != policy)
            return error_set(err, "one process cannot serve both files and the network");
        policy = kinds[attach.kind].policy;

        const struct device_ops *ops = kinds[attach.kind].ops;
        struct device *device = ops->create(&attach, received.fds[1], &grants, err);
        if (!device || device_init(device, ops, received.fds[0], err) < 0)
            return error_wrap(err, "%s", ops->name);
        devices[device_count++] = device;
    } while (!(attach.flags & DEVICES_LAST));
    grants.without_landlock = attach.flags & DEVICES_WITHOUT_LANDLOCK;
    return 0;
}

__attribute__((noreturn)) static void *serve(void *device)
{
    struct error err;

    if (device_run(device, &err) < 0)
        fail(&err);
    _exit(EXIT_SUCCESS);
}

/* It sends nothing more, so its socket can only have closed. */
static void supervisor_left(struct loop_watch *watch, unsigned events)
{
    (void)watch, (void)events;
    _exit(EXIT_SUCCESS);
}

/* For all devices but the first, which has the main thread. */
static int start_threads(struct error *err)
{
    pthread_attr_t attributes;
    pthread_t thread;
    int failure = 0;

    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, THREAD_STACK_SIZE);
    for (unsigned i = 1; i < device_count && !failure; i++)
        failure = pthread_create(&thread, &attributes, serve, devices[i]);
    return failure ? error_code(err, failure, "cannot start a thread") : 0;
}

int main(int argc, char **argv)
{
    bool is_deputy = argc == 2 && !strcmp(argv[1], DEVICES_AS_DEPUTY);
    struct loop_watch supervisor = {.ready = supervisor_left};
    struct error err;

    closefrom((is_deputy ? DEVICES_SERVER_FD : DEVICES_SETUP_FD) + 1);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    umask(0); /* the guest has applied its own */
    if (is_deputy) {
        if (deputy_serve(&err) < 0)
            fail(&err);
        _exit(EXIT_SUCCESS);
    }
    mallopt(M_ARENA_MAX, 1); /* only one device of each process allocates much */
    rlim_t files = limits_raise(RLIMIT_NOFILE);
    fd_widen_table((int)MIN(files, USUAL_DESCRIPTORS));

    if (receive_devices(&err) < 0 || confine(policy, &grants, &err) < 0 || start_threads(&err) < 0)
        fail(&err);
    loop_watch(&devices[0]->loop, &supervisor, DEVICES_SETUP_FD, POLLIN);
    serve(devices[0]);
}
