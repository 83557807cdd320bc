/* agentvm.h: events, on a connection that is read one message at a time. */
#include <poll.h>
#include <unistd.h>

#include "sdk/connection.h"
#include "sdk/public/call.h"

struct agentvm_events {
    struct connection connection;
    bool has_ended;
};

void agentvm_events_close(struct agentvm_events *events)
{
    CALL(NULL, );
    if (events)
        connection_close(&events->connection);
    free(events);
}

struct agentvm_events *agentvm_events_open(const char *name, struct agentvm_error *error)
{
    CALL(error, NULL);
    AUTO_DISCONNECT struct connection connection = CONNECTION_CLOSED;

    if (!call_is_name(name, err) || connection_open(&connection, name, err) < 0 ||
        connection_send(&connection, json_pack("{ss}", "request", "events"), NULL, 0, err) < 0)
        return NULL;

    /* Once the answer is there, nothing that the caller does next can be missed. */
    struct agentvm_events *events = must_alloc(sizeof(*events));
    events->connection.fd = fd_take(&connection.fd);
    TEMP_FAILURE_RETRY(poll(&(struct pollfd){events->connection.fd, POLLIN, 0}, 1, -1));
    return events;
}

int agentvm_events_fd(const struct agentvm_events *events)
{
    return events ? events->connection.fd : -1;
}

char *agentvm_events_next(struct agentvm_events *events, int timeout_ms,
                          struct agentvm_error *error)
{
    CALL(error, NULL);
    if (!GIVEN(events))
        return NULL;
    if (events->has_ended) {
        error_code(err, ESRCH, "the sandbox has ended");
        return NULL;
    }
    if (connection_await(&events->connection, timeout_ms, err) < 0)
        return NULL;

    json_t *event = connection_answer(&events->connection, err);
    if (!event && err->code == ESRCH) {
        events->has_ended = true;
        event = json_pack("{ss so}", "event", "ended", "reason", json_from_bytes(err->text));
    }
    return call_json_text(event);
}
