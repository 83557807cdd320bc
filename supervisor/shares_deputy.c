/* The supervisor's part of devices/fs/deputy.h. */
#include <fcntl.h>
#include <signal.h>
#include <sys/socket.h>

#include "base/fd.h"
#include "base/paths.h"
#include "base/spawn.h"
#include "proto/devices.h"
#include "supervisor/shares_private.h"

void shares_set_server(struct shares *shares, pid_t server)
{
    shares->server = server;
}

void shares_end_deputy(struct shares *shares)
{
    if (shares->deputy > 0) {
        kill(shares->deputy, SIGKILL);
        spawn_wait(shares->deputy);
    }
    shares->deputy = 0;
    fd_close(&shares->deputy_socket);
}

static int grant(int socket, int directory, bool is_writable)
{
    uint32_t flags = is_writable ? DEVICES_WRITABLE : 0;

    return directory < 0 ? 0 : fd_send(socket, &flags, sizeof(flags), &directory, 1, 0);
}

static bool needs_deputy(const struct open_share *item)
{
    return item->is_late && item->share.stage != SHARE_GONE;
}

static int send_grants(const struct shares *shares, int socket)
{
    uint32_t last = DEVICES_LAST | (shares->spec->without_landlock ? DEVICES_WITHOUT_LANDLOCK : 0);

    for (const struct open_share *item = shares->items; item < shares->items + shares->count;
         item++)
        if (needs_deputy(item) &&
            (grant(socket, item->share.is_directory ? item->fd : -1, !item->share.read_only) < 0 ||
             grant(socket, item->history, true) < 0 || grant(socket, item->store.top, true) < 0))
            return -1;
    return fd_send(socket, &last, sizeof(last), NULL, 0, 0);
}

static int spawn_deputy(struct shares *shares, int *servers_end, struct error *err)
{
    AUTO_FREE char *program = paths_part("agentvm-devices", err);
    AUTO_CLOSE_LIST struct fd_list theirs = {0};
    int *ours[] = {&shares->deputy_socket, servers_end};

    for (size_t i = 0; program && i < ARRAY_SIZE(ours); i++) {
        int ends[2];

        if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
            return error_errno(err, "cannot make a socket for the file server's deputy");
        *ours[i] = ends[0];
        theirs.fds[theirs.count++] = ends[1];
    }

    struct spawn spawn = {.argv = WORDS("agentvm-deputy", DEVICES_AS_DEPUTY),
                          .program = program,
                          .env = (const char *[]){NULL},
                          .fds = (int[]){-1, -1, STDERR_FILENO, theirs.fds[0], theirs.fds[1]},
                          .fd_count = DEVICES_SERVER_FD + 1,
                          .new_session = true};
    shares->deputy = program ? spawn_start(&spawn, err) : -1;
    return shares->deputy < 0 ? -1 : 0;
}

int shares_replace_deputy(struct shares *shares, int *socket, struct error *err)
{
    AUTO_CLOSE int servers_end = -1;
    bool is_needed = false;

    shares_end_deputy(shares);
    for (unsigned i = 0; i < shares->count; i++)
        is_needed |= needs_deputy(&shares->items[i]);
    if (!is_needed)
        return 0;
    if (spawn_deputy(shares, &servers_end, err) < 0)
        return -1;
    if (send_grants(shares, shares->deputy_socket) < 0)
        return error_errno(err, "cannot set up the file server's deputy");
    *socket = fd_take(&servers_end);
    return 0;
}

/* With O_PATH they give no access, whatever the server has behind those numbers. */
void shares_lend(const struct shares *shares, const int32_t numbers[2])
{
    AUTO_CLOSE_LIST struct fd_list lent = {0};
    uint32_t failure = 0;

    for (size_t i = 0; i < 2 && !failure; i++) {
        if (numbers[i] < 0)
            continue;

        AUTO_FREE char *path = must_format("/proc/%d/fd/%d", shares->server, numbers[i]);
        if ((lent.fds[lent.count++] = open(path, O_PATH | O_CLOEXEC)) < 0)
            failure = (uint32_t)errno;
    }
    fd_send(shares->deputy_socket, &failure, sizeof(failure), lent.fds, failure ? 0 : lent.count,
            MSG_DONTWAIT);
}
