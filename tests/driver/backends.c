/* Reaching a back end: our own device process, or another's socket. */
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/paths.h"
#include "base/spawn.h"
#include "tests/driver/driver.h"

pid_t driver_spawn_device(enum devices_kind kind, uint32_t flags, int fd, int *vhost_socket)
{
    struct devices_attach attach = {kind, flags | DEVICES_LAST};
    struct error err;
    AUTO_FREE char *program = paths_part("../agentvm-devices", &err);
    int setup[2], vhost[2];

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, setup) < 0 ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, vhost) < 0 ||
        fd_send(setup[0], &attach, sizeof(attach), (int[]){vhost[1], fd}, 2, 0) < 0)
        driver_fail("cannot make the device's sockets: %s", strerror(errno));

    struct spawn spawn = {.argv = (const char *[]){program, NULL},
                          .fds = (int[]){-1, STDERR_FILENO, STDERR_FILENO, setup[1]},
                          .fd_count = DEVICES_SETUP_FD + 1};
    pid_t pid = program ? spawn_start(&spawn, &err) : -1;
    if (pid < 0)
        driver_fail("%s", err.text);
    close(setup[1]); /* the other end stays open, and keeps the device alive */
    close(vhost[1]);
    *vhost_socket = vhost[0];
    return pid;
}

int driver_connect(const char *path)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

    strncpy(address.sun_path, path, sizeof(address.sun_path) - 1);
    for (int tries = 0; connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0; tries++) {
        if (tries == DRIVER_PATIENCE_S * 100)
            driver_fail("cannot connect to %s: %s", path, strerror(errno));
        usleep(10000);
    }
    return fd;
}
