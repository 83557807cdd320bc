#include "devices/net/socket.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

struct net_socket {
    struct endpoint endpoint;
    struct loop_watch watch;
    struct netstack *stack;
    uint32_t id;
};

static struct loop_watch *watch_of(struct endpoint *endpoint)
{
    return &container_of(endpoint, struct net_socket, endpoint)->watch;
}

static ssize_t socket_read(struct endpoint *endpoint, const struct iovec *iov, unsigned count)
{
    ssize_t size = readv(watch_of(endpoint)->fd, iov, (int)count);

    return size < 0 ? -errno : size;
}

/* Unlike writev, write sends an empty datagram. */
static ssize_t socket_write(struct endpoint *endpoint, const struct iovec *iov, unsigned count)
{
    int fd = watch_of(endpoint)->fd;
    ssize_t size = count > 1 ? writev(fd, iov, (int)count)
                             : write(fd, count ? iov->iov_base : "", count ? iov->iov_len : 0);

    return size < 0 ? -errno : size;
}

/* If this fails, the connection has been reset, and the next read says so. */
static void socket_shutdown(struct endpoint *endpoint)
{
    shutdown(watch_of(endpoint)->fd, SHUT_WR);
}

static void socket_close(struct endpoint *endpoint)
{
    loop_unwatch(watch_of(endpoint));
    close(watch_of(endpoint)->fd);
}

static void became_ready(struct loop_watch *watch, unsigned events)
{
    struct net_socket *socket = container_of(watch, struct net_socket, watch);

    netstack_wake(socket->stack, socket->id,
                  (events & (POLLIN | POLLHUP | POLLERR) ? ENDPOINT_READABLE : 0) |
                      (events & (POLLOUT | POLLHUP | POLLERR) ? ENDPOINT_WRITABLE : 0));
}

static void watch_ended(struct loop_watch *watch)
{
    free(container_of(watch, struct net_socket, watch));
}

struct endpoint *net_socket_open(struct loop *loop, struct netstack *stack, uint32_t id, int fd)
{
    static const struct endpoint_ops ops = {socket_read, socket_write, socket_shutdown,
                                            socket_close};
    struct net_socket *socket = must_alloc(sizeof(*socket));

    socket->endpoint.ops = &ops;
    socket->watch.ready = became_ready;
    socket->watch.ended = watch_ended;
    socket->stack = stack;
    socket->id = id;
    loop_watch(loop, &socket->watch, fd, POLLIN | POLLOUT);
    return &socket->endpoint;
}
