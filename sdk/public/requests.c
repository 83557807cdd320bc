/* agentvm.h: the calls that are one request to a running sandbox. */
#include <string.h>

#include "proto/record.h"
#include "sdk/connection.h"
#include "sdk/public/call.h"

int agentvm_pause(const char *name, struct agentvm_error *error)
{
    CALL(error, -1);
    return call_is_name(name, err) ? call_request(name, json_pack("{ss}", "request", "pause"), err)
                                   : -1;
}

static int add_rule(const char *name, const char *action, const char *rule,
                    struct agentvm_error *error)
{
    CALL(error, -1);
    if (!call_is_name(name, err) || !GIVEN(rule))
        return -1;
    return call_request(name, json_pack("{ss s[s+]}", "request", "net-add", "rules", action, rule),
                        err);
}

int agentvm_allow(const char *name, const char *rule, struct agentvm_error *error)
{
    return add_rule(name, "allow ", rule, error);
}

int agentvm_deny(const char *name, const char *rule, struct agentvm_error *error)
{
    return add_rule(name, "deny ", rule, error);
}

int agentvm_remove_rule(const char *name, const char *rule, struct agentvm_error *error)
{
    CALL(error, -1);
    if (!call_is_name(name, err) || !GIVEN(rule))
        return -1;
    return call_request(name, json_pack("{ss ss}", "request", "net-remove", "rule", rule), err);
}

int agentvm_switch_network(const char *name, int on, struct agentvm_error *error)
{
    CALL(error, -1);
    if (!call_is_name(name, err))
        return -1;
    return call_request(name, json_pack("{ss sb}", "request", "net-switch", "on", on), err);
}

/* Returns the host's port, if the answer has one. */
static int change_forward(const char *name, const char *request, const char *forward,
                          struct agentvm_error *error)
{
    CALL(error, -1);
    if (!call_is_name(name, err) || !GIVEN(forward))
        return -1;

    json_auto_t *answer =
        connection_call(name, json_pack("{ss ss}", "request", request, "forward", forward), err);
    return answer ? (int)json_get_number(answer, "host-port") : -1;
}

int agentvm_add_forward(const char *name, const char *forward, struct agentvm_error *error)
{
    return change_forward(name, "forward-add", forward, error);
}

int agentvm_remove_forward(const char *name, const char *forward, struct agentvm_error *error)
{
    return change_forward(name, "forward-remove", forward, error);
}

static json_t *parse_request(const char *text, struct error *err)
{
    json_error_t problem;
    json_auto_t *request = json_loadb(text, strlen(text), JSON_REJECT_DUPLICATES, &problem);

    if (json_get_text(request, "request"))
        return json_incref(request);
    if (request)
        error_set(err, "a request is a JSON object with a string at \"request\"");
    else
        error_set(err, "the request is not JSON: %s", problem.text);
    call_invalid(err);
    return NULL;
}

char *agentvm_request(const char *name, const char *json, struct agentvm_error *error)
{
    CALL(error, NULL);
    json_t *request = call_is_name(name, err) && GIVEN(json) ? parse_request(json, err) : NULL;

    return request ? call_json_text(connection_call(name, request, err)) : NULL;
}
