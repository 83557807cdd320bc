#include "supervisor/announce.h"

#include "base/text.h"
#include "supervisor/sandbox.h"

/*
 * Nothing is queued for a subscriber that is behind: once it has caught up, it gets the state, the
 * denials and the jobs as they are then. So a guest cannot fill memory by causing events.
 */
struct subscriber {
    LIST_ENTRY(subscriber) entry;
    struct client_session session;
    struct client *client;
    enum sandbox_state state; /* these three, as it knows them */
    uint64_t denials, exits;
};

static struct event state_event(const struct sandbox *sandbox)
{
    return (struct event){.event = "state",
                          .state = sandbox_state_names[sandbox->state],
                          .reason = sandbox->pause_reason};
}

static void tell(const struct subscriber *subscriber, struct event event)
{
    client_send(subscriber->client, &(struct reply){.event = &event});
}

static void subscriber_left(struct client_session *session)
{
    struct subscriber *subscriber = container_of(session, struct subscriber, session);

    LIST_REMOVE(subscriber, entry);
    free(subscriber);
}

enum call_outcome announce_subscribe(struct call *call, struct error *err)
{
    struct sandbox *sandbox = call->sandbox;
    struct subscriber *subscriber = must_alloc(sizeof(*subscriber));

    (void)err;
    *subscriber = (struct subscriber){.session.closed = subscriber_left,
                                      .client = call->client,
                                      .state = sandbox->state,
                                      .denials = network_denials(sandbox->network)->total,
                                      .exits = sandbox->jobs.exits};
    LIST_INSERT_HEAD(&sandbox->subscribers.list, subscriber, entry);
    client_hold(call->client, &subscriber->session);
    tell(subscriber, state_event(sandbox));
    return CALL_HELD;
}

static void catch_up(struct sandbox *sandbox, struct subscriber *subscriber)
{
    AUTO_POOL struct pool pool = {0};
    const struct denial_log *log = network_denials(sandbox->network);
    struct denials denials = denials_list(log, &pool, subscriber->denials);
    struct jobs exited = jobs_list(sandbox, &pool, subscriber->exits + 1);

    FOR_EACH (denial, denials)
        tell(subscriber, (struct event){.event = "denial", .denial = denial});
    FOR_EACH (job, exited)
        tell(subscriber, (struct event){.event = "job", .job = job});
    if (subscriber->state != sandbox->state)
        tell(subscriber, state_event(sandbox));
    subscriber->denials = log->total;
    subscriber->exits = sandbox->jobs.exits;
    subscriber->state = sandbox->state;
}

void announce_changes(struct sandbox *sandbox)
{
    struct subscriber *subscriber;

    LIST_FOREACH (subscriber, &sandbox->subscribers.list, entry)
        if (!client_is_behind(subscriber->client))
            catch_up(sandbox, subscriber);
}

void announce_notice(struct sandbox *sandbox, enum notice_topic topic, const char *format, ...)
{
    char raw[PIPE_BUF / 2], text[PIPE_BUF];
    struct reply reply = {.notice = text, .topic = notice_topic_names[topic]};
    struct subscriber *subscriber;
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(raw, sizeof(raw), format, arguments);
    va_end(arguments);
    text_escape(text, sizeof(text), raw, strlen(raw));

    if (topic == NOTICE_MEMORY || topic == NOTICE_DISK_FULL || topic == NOTICE_HELD)
        log_line("%s", raw);
    LIST_FOREACH (subscriber, &sandbox->subscribers.list, entry)
        if (!client_is_behind(subscriber->client))
            tell(subscriber, (struct event){"notice", .topic = reply.topic, .notice = text});
    if (topic != NOTICE_HELD) {
        startup_tell(sandbox, &reply);
        commands_tell(sandbox, &reply);
    }
}
