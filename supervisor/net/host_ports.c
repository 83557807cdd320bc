/* Any program in the guest can ask for any port here, so the rules decide, as for the gateway. */
#include "supervisor/net/host_ports.h"

#include <netinet/in.h>

#include "base/fd.h"
#include "proto/vsock.h"
#include "supervisor/net/dial.h"

#define CALLS_MAX 512 /* that are not connected yet */

struct relayed_call {
    struct crossing crossing; /* first, as crossings.c frees it */
    struct host_ports *ports;
    struct event_watch guest;
    struct relay_request request;
    size_t request_size;
    struct dial dial;
};

static void hang_up(struct relayed_call *call)
{
    events_unwatch(&call->guest);
    fd_close(&call->guest.fd);
    call->ports->calls--;
    free(call);
}

static void dialled(struct dial *dial, int socket, const struct error *err)
{
    struct relayed_call *call = container_of(dial, struct relayed_call, dial);
    struct crossings *crossings = call->ports->crossings;
    struct secret_store *secrets = &crossings->broker->secrets;

    if (!err && secrets_apply_to(secrets, &call->crossing.remote)) {
        AUTO_CLOSE int server = socket;

        socket = secrets_intercept(secrets, &call->crossing.remote, server);
    }
    /* The rules may have changed meanwhile. */
    if (socket < 0 || !crossings_admit(crossings, &call->crossing.remote)) {
        relay_refuse(&socket);
        hang_up(call);
        return;
    }
    call->ports->calls--;
    crossings_open(crossings, &call->crossing, socket, call->guest.fd, NULL);
}

static void request_ready(struct event_watch *watch, unsigned events)
{
    struct relayed_call *call = container_of(watch, struct relayed_call, guest);
    struct remote *remote = &call->crossing.remote;
    int complete =
        relay_read_request(watch->fd, &call->request, sizeof(call->request), &call->request_size);

    (void)events;
    if (!complete)
        return;
    *remote = (struct remote){NULL, INADDR_LOOPBACK, call->request.port, RULE_TCP, false};
    if (complete < 0 || !remote->port || !crossings_admit(call->ports->crossings, remote)) {
        hang_up(call);
        return;
    }
    events_unwatch(watch);
    call->dial.done = dialled;
    dial_start(&call->dial, remote, NULL);
}

static void accepted(struct vsock_listener *listener, int socket)
{
    struct host_ports *ports = container_of(listener, struct host_ports, listener);

    if (ports->calls == CALLS_MAX) {
        fd_close(&socket);
        return;
    }
    struct relayed_call *call = must_alloc(sizeof(*call));
    call->ports = ports;
    ports->calls++;
    call->guest.ready = request_ready;
    events_watch(&call->guest, socket, EPOLLIN);
}

void host_ports_listen(struct host_ports *ports, struct crossings *crossings, struct vsock *vsock)
{
    *ports = (struct host_ports){{.port = VSOCK_PORT_RELAY, .accepted = accepted}, crossings, 0};
    vsock_listen(vsock, &ports->listener);
}
