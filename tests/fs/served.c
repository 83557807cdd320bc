#include "tests/fs/served.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/spawn.h"

const char *served_sandbox = "home/box";

static void *supervise(void *argument)
{
    struct served *served = argument;
    struct pollfd channel = {.fd = served->channel, .events = POLLIN};
    struct error err;

    while (poll(&channel, 1, -1) > 0 && !(channel.revents & POLLHUP) &&
           shares_channel_ready(served->shares, &err) == 0)
        continue;
    return NULL;
}

static void start(struct served *served, const struct spec *spec, uint64_t flags, bool with_history)
{
    struct error err = {.text = "cannot make a channel"};
    int ends[2], socket;

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0 ||
        !(served->shares = shares_open(spec, &err)) ||
        shares_open_stores(served->shares, served_sandbox, &err) < 0 ||
        (with_history && shares_open_history(served->shares, "test", &err) < 0))
        driver_fail("%s", err.text);
    served->channel = ends[0];
    served->pid = driver_spawn_device(DEVICES_FS, 0, ends[1], &socket);
    close(ends[1]);
    if (shares_serve(served->shares, served->channel, &err) < 0)
        driver_fail("%s", err.text);
    pthread_create(&served->supervisor, NULL, supervise, served);
    client_open(&served->client, socket, flags);
}

void served_start(struct served *served, const struct spec *spec, uint64_t flags)
{
    start(served, spec, flags, false);
}

void served_start_with_history(struct served *served, const struct spec *spec, uint64_t flags)
{
    start(served, spec, flags, true);
}

int served_stop(struct served *served)
{
    driver_close(&served->client.driver);

    int status = spawn_wait(served->pid);
    pthread_join(served->supervisor, NULL);
    close(served->channel);
    shares_close(served->shares);
    return status;
}
