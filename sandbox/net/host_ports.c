/* Any program in the guest can ask for any port here, so the rules decide, as for the gateway. */
#include "sandbox/net/host_ports.h"

#include <netinet/in.h>

#include "base/fd.h"
#include "proto/vsock.h"
#include "sandbox/net/crossings.h"
#include "sandbox/net/dial.h"
#include "sandbox/net/secrets.h"
#include "sandbox/vsock.h"

#define CALLS_MAX 512 /* that are not connected yet */

struct call {
    struct crossing crossing; /* first, as crossings.c frees it */
    struct event_watch guest;
    struct relay_request request;
    size_t request_size;
    struct dial dial;
};

static unsigned call_count;

static void hang_up(struct call *call)
{
    events_unwatch(&call->guest);
    fd_close(&call->guest.fd);
    free(call);
    call_count--;
}

static void dialled(struct dial *dial, int socket, const struct error *err)
{
    struct call *call = container_of(dial, struct call, dial);

    if (!err && secrets_apply_to(&call->crossing.remote)) {
        AUTO_CLOSE int server = socket;

        socket = secrets_intercept(&call->crossing.remote, server);
    }
    /* The rules may have changed meanwhile. */
    if (socket < 0 || !crossings_admit(&call->crossing.remote)) {
        relay_refuse(&socket);
        hang_up(call);
        return;
    }
    call_count--;
    crossings_open(&call->crossing, socket, call->guest.fd, NULL);
}

static void request_ready(struct event_watch *watch, unsigned events)
{
    struct call *call = container_of(watch, struct call, guest);
    struct remote *remote = &call->crossing.remote;
    int complete = relay_read_request(watch->fd, &call->request, &call->request_size);

    (void)events;
    if (!complete)
        return;
    *remote = (struct remote){NULL, INADDR_LOOPBACK, call->request.port, RULE_TCP, false};
    if (complete < 0 || !remote->port || !crossings_admit(remote)) {
        hang_up(call);
        return;
    }
    events_unwatch(watch);
    call->dial.done = dialled;
    dial_start(&call->dial, remote, NULL);
}

static void accepted(struct vsock_listener *listener, int socket)
{
    (void)listener;
    if (call_count == CALLS_MAX) {
        fd_close(&socket);
        return;
    }
    struct call *call = must_alloc(sizeof(*call));
    call_count++;
    call->guest.ready = request_ready;
    events_watch(&call->guest, socket, EPOLLIN);
}

void host_ports_listen(void)
{
    static struct vsock_listener listener = {.port = VSOCK_PORT_RELAY, .accepted = accepted};

    vsock_listen(&listener);
}
