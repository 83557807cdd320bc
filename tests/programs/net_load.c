/*
 * TCP loads for the network's tests and benchmarks, and the echo server that they talk to.
 *
 *   net-load serve                            listens on the loopback, and prints the port
 *   net-load latency ADDRESS PORT MS          prints the median round trip of one byte, in µs
 *   net-load connect ADDRESS PORT MS          prints connections a second, each with one round trip
 *   net-load idle ADDRESS PORT FLOWS          opens them, prints a line, and uses each again after
 *                                             its standard input has ended
 *   net-load busy ADDRESS PORT FLOWS BYTES    streams through all at once, and checks every byte
 */
#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/util.h"

#define BLOCK_SIZE (64 * KIB)
#define AHEAD_MAX (256 * KIB) /* of the echo: socket buffers would otherwise take gigabytes */
#define SAMPLES_MAX (1 << 20)
#define PATIENCE_MS 60000
#define PATTERN_SIZE 1000003 /* a prime, so that no block or window is a multiple of it */

static struct sockaddr_in server = {.sin_family = AF_INET};
static uint8_t block[BLOCK_SIZE], pattern[PATTERN_SIZE + BLOCK_SIZE];

static long check(long result, const char *what)
{
    if (result < 0)
        err(EXIT_FAILURE, "%s", what);
    return result;
}

static void watch(int epoll, int fd, uint32_t events, uint64_t tag)
{
    check(epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &(struct epoll_event){events, .data.u64 = tag}),
          "epoll_ctl");
}

/* Takes out of the socket only what it could put back, so that it needs no buffer for each. */
static void echo(int fd)
{
    ssize_t size;

    while ((size = recv(fd, block, sizeof(block), MSG_PEEK)) > 0 &&
           (size = write(fd, block, size)) > 0)
        recv(fd, block, size, MSG_TRUNC);
    if (size == 0 || errno != EAGAIN)
        close(fd);
}

static void serve(void)
{
    int listener = (int)check(socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0), "socket");
    int epoll = epoll_create1(0);
    struct epoll_event events[64];

    server.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    check(setsockopt(listener, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)), "setsockopt");
    check(bind(listener, (struct sockaddr *)&server, sizeof(server)), "bind");
    check(listen(listener, SOMAXCONN), "listen");
    getsockname(listener, (struct sockaddr *)&server, &(socklen_t){sizeof(server)});
    watch(epoll, listener, EPOLLIN, listener);
    printf("%u\n", ntohs(server.sin_port));
    fflush(stdout);
    for (;;) {
        for (int i = epoll_wait(epoll, events, ARRAY_SIZE(events), -1); i-- > 0;) {
            int fd = (int)events[i].data.u64;

            if (fd != listener)
                echo(fd);
            else if ((fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK)) >= 0)
                watch(epoll, fd, EPOLLIN | EPOLLOUT | EPOLLET, fd);
        }
    }
}

static int dial(void)
{
    int fd = (int)check(socket(AF_INET, SOCK_STREAM, 0), "socket");

    check(connect(fd, (struct sockaddr *)&server, sizeof(server)), "connect");
    return fd;
}

static void round_trip(int fd)
{
    uint8_t byte = (uint8_t)fd;

    check(write(fd, &byte, 1), "write");
    if (check(read(fd, &byte, 1), "read") != 1 || byte != (uint8_t)fd)
        errx(EXIT_FAILURE, "the echo is wrong");
}

static int compare_times(const void *a, const void *b)
{
    return (*(const uint64_t *)a > *(const uint64_t *)b) -
           (*(const uint64_t *)a < *(const uint64_t *)b);
}

static void measure_latency(uint64_t duration)
{
    static uint64_t samples[SAMPLES_MAX];
    int fd = dial();
    size_t count = 0;

    for (uint64_t now = clock_ns(), end = now + duration; now < end && count < SAMPLES_MAX;) {
        round_trip(fd);
        samples[count] = clock_ns() - now;
        now += samples[count++];
    }
    qsort(samples, count, sizeof(*samples), compare_times);

    uint64_t median = samples[count / 2];

    printf("%f\n", (double)median / 1000);
}

static void measure_connections(uint64_t duration)
{
    uint64_t start = clock_ns(), count = 0;

    for (; clock_ns() - start < duration; count++) {
        int fd = dial();

        round_trip(fd);
        close(fd);
    }
    printf("%f\n", (double)count * NS_PER_S / (double)(clock_ns() - start));
}

static void hold_idle(size_t count)
{
    AUTO_FREE int *fds = must_alloc(count * sizeof(*fds));

    for (size_t i = 0; i < count; i++)
        round_trip(fds[i] = dial());
    puts("open");
    fflush(stdout);
    while (getchar() != EOF)
        continue;
    for (size_t i = 0; i < count; i++)
        round_trip(fds[i]);
}

struct stream {
    int fd;
    size_t origin, written, read;
};

static const uint8_t *bytes_at(const struct stream *stream, size_t position)
{
    return pattern + (stream->origin + position) % PATTERN_SIZE;
}

static void write_ahead(struct stream *stream, size_t total)
{
    size_t end = MIN(total, stream->read + AHEAD_MAX);
    ssize_t size;

    while (stream->written < end && (size = write(stream->fd, bytes_at(stream, stream->written),
                                                  MIN(end - stream->written, BLOCK_SIZE))) > 0)
        if ((stream->written += size) == total)
            shutdown(stream->fd, SHUT_WR);
}

/* True once all has come back, and then the end. */
static bool pump(struct stream *stream, size_t total)
{
    ssize_t size;

    while ((size = read(stream->fd, block, sizeof(block))) > 0) {
        if (memcmp(block, bytes_at(stream, stream->read), size) != 0)
            errx(EXIT_FAILURE, "wrong bytes after %zu", stream->read);
        stream->read += size;
    }
    if (size < 0 && errno != EAGAIN)
        err(EXIT_FAILURE, "read");
    if (size == 0 && stream->read != total)
        errx(EXIT_FAILURE, "a stream ended after %zu bytes", stream->read);
    write_ahead(stream, total);
    return size == 0;
}

static void keep_busy(size_t count, size_t total)
{
    AUTO_FREE struct stream *streams = must_alloc(count * sizeof(*streams));
    int epoll = epoll_create1(0);
    struct epoll_event event;

    for (size_t i = 0; i < sizeof(pattern); i++)
        pattern[i] = i < PATTERN_SIZE ? (uint8_t)random() : pattern[i - PATTERN_SIZE];
    for (size_t i = 0; i < count; i++) {
        streams[i] = (struct stream){.fd = dial(), .origin = random() % PATTERN_SIZE};
        fcntl(streams[i].fd, F_SETFL, O_NONBLOCK);
        watch(epoll, streams[i].fd, EPOLLIN | EPOLLOUT | EPOLLET, i);
    }
    while (count) {
        if (check(epoll_wait(epoll, &event, 1, PATIENCE_MS), "epoll_wait") == 0)
            errx(EXIT_FAILURE, "%zu streams have stalled", count);
        if (pump(&streams[event.data.u64], total)) {
            close(streams[event.data.u64].fd);
            count--;
        }
    }
}

static bool run_load(const char *load, size_t first, size_t second)
{
    if (strcmp(load, "latency") == 0)
        measure_latency(first * NS_PER_MS);
    else if (strcmp(load, "connect") == 0)
        measure_connections(first * NS_PER_MS);
    else if (strcmp(load, "idle") == 0)
        hold_idle(first);
    else if (strcmp(load, "busy") == 0 && second)
        keep_busy(first, second);
    else
        return false;
    return true;
}

int main(int argc, char **argv)
{
    struct rlimit files;

    signal(SIGPIPE, SIG_IGN);
    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
    if (argc == 2 && strcmp(argv[1], "serve") == 0)
        serve();
    if (argc >= 5 && inet_aton(argv[2], &server.sin_addr)) {
        server.sin_port = htons(strtoul(argv[3], NULL, 10));
        if (run_load(argv[1], strtoul(argv[4], NULL, 10), argv[5] ? strtoul(argv[5], NULL, 10) : 0))
            return EXIT_SUCCESS;
    }
    errx(2, "usage: see the top of tests/programs/net_load.c");
}
