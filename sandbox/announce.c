/*
 * Nothing is queued for a subscriber that is behind: once it has caught up, it gets the state and
 * the denials as they are then. So a guest cannot fill memory by causing events.
 */
#include "sandbox/announce.h"

#include <sys/queue.h>

#include "sandbox/net/denials.h"
#include "sandbox/sandbox.h"

struct subscriber {
    LIST_ENTRY(subscriber) entry;
    struct client_session session;
    struct client *client;
    enum sandbox_state state; /* these two, as it knows them */
    uint64_t denials;
};

static LIST_HEAD(, subscriber) subscribers = LIST_HEAD_INITIALIZER(subscribers);

static json_t *state_event(const struct sandbox *sandbox)
{
    return json_pack("{ss ss ss*}", "event", "state", "state", sandbox_state_name(sandbox),
                     "reason", sandbox->pause_reason);
}

static void subscriber_left(struct client_session *session)
{
    struct subscriber *subscriber = container_of(session, struct subscriber, session);

    LIST_REMOVE(subscriber, entry);
    free(subscriber);
}

json_t *announce_subscribe(struct request *request, struct error *err)
{
    struct subscriber *subscriber = must_alloc(sizeof(*subscriber));

    (void)err;
    *subscriber = (struct subscriber){.session.closed = subscriber_left,
                                      .client = request->client,
                                      .state = request->sandbox->state,
                                      .denials = denials_total()};
    LIST_INSERT_HEAD(&subscribers, subscriber, entry);
    client_hold(request->client, &subscriber->session);
    return state_event(request->sandbox);
}

static void announce_denials(struct subscriber *subscriber)
{
    json_auto_t *denials = denials_list(subscriber->denials);
    json_t *denial;
    size_t i;

    subscriber->denials = denials_total();
    json_array_foreach (denials, i, denial) {
        json_t *event = json_pack("{ss}", "event", "denial");

        json_object_update(event, denial);
        client_send(subscriber->client, event);
    }
}

void announce_changes(const struct sandbox *sandbox)
{
    struct subscriber *subscriber;

    LIST_FOREACH (subscriber, &subscribers, entry) {
        if (client_is_behind(subscriber->client))
            continue;
        if (subscriber->denials != denials_total())
            announce_denials(subscriber);
        if (subscriber->state != sandbox->state)
            client_send(subscriber->client, state_event(sandbox));
        subscriber->state = sandbox->state;
    }
}
