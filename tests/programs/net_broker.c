/*
 * net-broker FD SPEC: the supervisor's firewall alone, serving proto/net.h on descriptor FD until
 * that closes. SPEC holds the network options as JSON. The audit log goes in the working directory,
 * and the denials go to standard output at the end.
 */
#include <fcntl.h>
#include <unistd.h>

#include "base/events.h"
#include "base/log.h"
#include "sandbox/net/broker.h"
#include "sandbox/net/denials.h"

static bool device_gone;

static void hung_up(struct event_watch *watch, unsigned events)
{
    (void)watch;
    (void)events;
    device_gone = true;
}

int main(int argc, char **argv)
{
    struct policy_sources sources = {.live = json_object()};
    struct event_watch hang_up = {.ready = hung_up};
    struct error err;

    if (argc != 3 || !(sources.spec = json_loads(argv[2], 0, NULL))) {
        log_line("usage: net-broker FD SPEC");
        return 2;
    }
    int channel = (int)strtol(argv[1], NULL, 10);
    if (broker_open(&sources, channel, AT_FDCWD, &err) < 0) {
        log_line("%s", err.text);
        return 1;
    }
    events_watch(&hang_up, dup(channel), EPOLLRDHUP);
    while (!device_gone)
        events_turn();
    broker_close();

    json_auto_t *denials = denials_list(0);
    return json_dumpfd(denials, STDOUT_FILENO, 0) < 0;
}
