/*
 * `net watch`: a connection that no rule allows waits while one client asks the user. Connections
 * that the same rule would allow share a question, which is known by the text of that rule.
 */
#include <string.h>

#include "proto/json.h"
#include "sandbox/net/denials.h"
#include "sandbox/net/flows.h"
#include "sandbox/net/policy.h"
#include "sandbox/net/requests.h"

#define QUESTIONS_OPEN_MAX 64 /* beyond them, connections are denied unasked */

static struct {
    struct client_session session;
    struct client *client;
    struct sandbox *sandbox;
    json_t *open, *refused; /* sets of rules */
    const char *excused;    /* the rule that the user has just answered with "once" */
} watch;

static enum flows_ruling appeal(const struct remote *remote, struct verdict verdict)
{
    json_auto_t *denial = denial_describe(remote, verdict, NULL);
    const char *rule = json_get_text(denial, "allow");

    if (!rule || json_object_get(watch.refused, rule))
        return FLOWS_DENY;
    if (watch.excused && !strcmp(rule, watch.excused))
        return FLOWS_EXCUSE;
    if (json_object_get(watch.open, rule))
        return FLOWS_WAIT;
    if (json_object_size(watch.open) == QUESTIONS_OPEN_MAX)
        return FLOWS_DENY;
    json_object_set_new(watch.open, rule, json_true());
    client_send(watch.client, json_pack("{sO}", "question", denial));
    return FLOWS_WAIT;
}

static int take_answer(const char *rule, const char *answer, struct error *err)
{
    if (strcmp(answer, "once") != 0 && strcmp(answer, "always") != 0 && strcmp(answer, "no") != 0)
        return error_set(err, "an answer is once, always or no");
    if (json_object_del(watch.open, rule) < 0)
        return error_set(err, "nothing was asked about \"%s\"", rule);
    if (!strcmp(answer, "always")) {
        json_auto_t *lines = json_pack("[s+]", "allow ", rule);

        if (policy_add(lines, false, err) == 0)
            return net_apply_change(watch.sandbox, err);
    }
    if (!strcmp(answer, "once"))
        watch.excused = rule;
    else
        json_object_set_new(watch.refused, rule, json_true());
    flows_judge_again();
    watch.excused = NULL;
    return strcmp(answer, "always") ? 0 : -1;
}

static void message_came(struct client_session *session, json_t *message)
{
    struct error err;

    (void)session;
    if (take_answer(json_get_text(message, "allow") ?: "", json_get_text(message, "answer") ?: "",
                    &err) < 0)
        client_send(watch.client, control_error(&err));
}

static void watcher_left(struct client_session *session)
{
    (void)session;
    json_decref(watch.open);
    json_decref(watch.refused);
    flows_appeal = NULL;
    flows_judge_again();
}

json_t *net_watch(struct request *request, struct error *err)
{
    if (flows_appeal) {
        error_set(err, "another `net watch` is already running for this sandbox");
        return NULL;
    }
    watch.session = (struct client_session){.message = message_came, .closed = watcher_left};
    watch.client = request->client;
    watch.sandbox = request->sandbox;
    watch.open = json_object();
    watch.refused = json_object();
    flows_appeal = appeal;
    client_hold(request->client, &watch.session);
    return json_pack("{sb}", "watching", true);
}
