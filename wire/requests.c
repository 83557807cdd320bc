#include "wire/requests.h"

#include "base/text.h"
#include "proto/json.h"
#include "wire/message.h"

/* clang-format off */
static const struct shape spare_shape = SHAPE(spare_order,
    MEMBER(spare_order, key, "key", MEMBER_REQUIRED),
    MEMBER(spare_order, time, "time", MEMBER_REQUIRED));

static const struct shape launch_shape = SHAPE(launch_order,
    MEMBER_AS(launch_order, record, "record", record_shape, MEMBER_REQUIRED),
    MEMBER(launch_order, root, "root", MEMBER_SPARSE),
    MEMBER(launch_order, boots, "boot", 0),
    MEMBER(launch_order, is_held, "held", 0),
    MEMBER(launch_order, is_inspected, "inspected", 0),
    MEMBER(launch_order, quiet, "quiet", 0),
    MEMBER_AS(launch_order, spare, "spare", spare_shape, MEMBER_SPARSE),
    MEMBER_AS(launch_order, container, "container", container_shape, MEMBER_SPARSE),
    MEMBER(launch_order, secret_values, "secret-values", MEMBER_SPARSE),
    MEMBER(launch_order, environment, "environment", MEMBER_SPARSE));

const struct shape follow_up_shape = SHAPE(follow_up,
    MEMBER(follow_up, signal, "signal", MEMBER_SPARSE),
    MEMBER_AS(follow_up, terminal, "terminal", terminal_shape, MEMBER_SPARSE),
    MEMBER(follow_up, kill, "kill", MEMBER_SPARSE),
    MEMBER(follow_up, begin, "begin", MEMBER_SPARSE),
    MEMBER(follow_up, stop, "stop", MEMBER_SPARSE),
    MEMBER(follow_up, allow, "allow", MEMBER_SPARSE),
    MEMBER(follow_up, answer, "answer", MEMBER_SPARSE));

static const struct shape any_reply_shape = SHAPE(reply,
    MEMBER(reply, error, "error", MEMBER_SPARSE),
    MEMBER(reply, kind, "kind", MEMBER_SPARSE),
    MEMBER(reply, ended, "ended", MEMBER_SPARSE),
    MEMBER(reply, unsynced, "unsynced", MEMBER_SPARSE),
    MEMBER(reply, notice, "notice", MEMBER_SPARSE),
    MEMBER(reply, topic, "topic", MEMBER_SPARSE),
    MEMBER(reply, started, "has-started", MEMBER_SPARSE), /* a status has the time "started" */
    MEMBER(reply, output, "output", MEMBER_SPARSE),
    MEMBER(reply, stopped, "stopped", MEMBER_SPARSE));

#define NEEDS(field, name) MEMBER(request, field, name, MEMBER_REQUIRED)
#define TAKES(field) MEMBERS(MEMBER_AS(request, field, NULL, field##_shape, MEMBER_INLINE))
#define GIVES(field) MEMBERS(MEMBER_AS(reply, field, NULL, field##_shape, MEMBER_INLINE))
#define READY MEMBERS(MEMBER(reply, name, "name", 0),                                              \
                      MEMBER_AS(reply, phases, "phases", phases_shape, 0))

static const struct {
    const char *name;
    const struct member *arguments, *answer;
} requests[REQUEST_KINDS] = {
    [REQUEST_LAUNCH] = {"launch", TAKES(launch), READY},
    [REQUEST_CLAIM] = {"claim", TAKES(launch), READY},
    [REQUEST_STATUS] = {"status", NULL, GIVES(status)},
    [REQUEST_WAIT] = {"wait", NULL, READY},
    [REQUEST_EVENTS] = {"events", NULL, GIVES(event)},
    [REQUEST_EXEC] = {"exec", TAKES(command), GIVES(outcome)},
    [REQUEST_ATTACH] = {"attach", TAKES(command), GIVES(outcome)},
    [REQUEST_PAUSE] = {"pause", NULL, NULL},
    [REQUEST_RESUME] = {"resume", NULL, NULL},
    [REQUEST_SAVE] = {"save", NULL, NULL},
    [REQUEST_SUSPEND] = {"suspend", NULL, NULL},
    [REQUEST_STOP] = {"stop", NULL, NULL},
    [REQUEST_KILL] = {"kill", NULL, NULL},
    [REQUEST_EXTEND] = {"extend", MEMBERS(MEMBER_AS(request, change, NULL, change_shape, MEMBER_INLINE),
                                          MEMBER(request, environment, "environment", MEMBER_SPARSE)), NULL},
    [REQUEST_NET_LIST] = {"net-list", NULL, GIVES(firewall)},
    [REQUEST_NET_ADD] = {"net-add",
        MEMBERS(MEMBER_AS(request, rules, "rules", rule_shape, MEMBER_LIST | MEMBER_REQUIRED),
                MEMBER(request, replace, "replace", 0)), NULL},
    [REQUEST_NET_REMOVE] = {"net-remove", MEMBERS(NEEDS(rule, "rule")), NULL},
    [REQUEST_NET_SWITCH] = {"net-switch", MEMBERS(NEEDS(on, "on")), NULL},
    [REQUEST_NET_LIMIT] = {"net-limit", MEMBERS(NEEDS(rate_limit, "rate-limit")), NULL},
    [REQUEST_NET_DENIALS] = {"net-denials", MEMBERS(MEMBER(request, since, "since", 0)),
        MEMBERS(MEMBER_AS(reply, denials, "denials", denial_shape, MEMBER_LIST))},
    [REQUEST_NET_WATCH] = {"net-watch", NULL,
        MEMBERS(MEMBER(reply, watching, "watching", MEMBER_SPARSE),
                MEMBER_AS(reply, question, "question", denial_shape, MEMBER_SPARSE))},
    [REQUEST_FORWARD_LIST] = {"forward-list", NULL,
        MEMBERS(MEMBER_AS(reply, ports, "forwards", port_shape, MEMBER_LIST))},
    [REQUEST_FORWARD_ADD] = {"forward-add", MEMBERS(NEEDS(forward, "forward")), GIVES(port)},
    [REQUEST_FORWARD_REMOVE] = {"forward-remove", MEMBERS(NEEDS(forward, "forward")), NULL},
};
/* clang-format on */

json_t *request_write(const struct request *request)
{
    json_auto_t *json =
        json_pack("{ss si}", "request", requests[request->kind].name, "version", MESSAGE_VERSION);

    members_write(requests[request->kind].arguments, request, json);
    return json_incref(json);
}

int request_read(struct request *request, const json_t *json, struct pool *pool, struct error *err)
{
    const char *name = json_get_text(json, "request") ?: "";
    json_int_t version = json_get_number(json, "version");

    if (version != MESSAGE_VERSION)
        return error_usage(err, "this sandbox speaks version %d of the control protocol, not %lld",
                           MESSAGE_VERSION, version);
    for (enum request_kind kind = 0; kind < REQUEST_KINDS; kind++) {
        if (strcmp(requests[kind].name, name) != 0)
            continue;
        *request = (struct request){.kind = kind};
        if (members_read(requests[kind].arguments, request, json, pool, err) < 0)
            return error_wrap(err, "the request is malformed");
        return 0;
    }
    return error_usage(err, "there is no request '%.100s'", name);
}

json_t *reply_write(enum request_kind kind, const struct reply *reply)
{
    json_t *json = shape_write(&any_reply_shape, reply);

    if (!json_object_size(json) || reply->outcome)
        members_write(requests[kind].answer, reply, json);
    return json;
}

struct reply *reply_read(enum request_kind kind, const json_t *json, struct pool *pool,
                         struct error *err)
{
    struct reply *reply = shape_read(&any_reply_shape, json, pool, err);

    if (reply && members_read(requests[kind].answer, reply, json, pool, err) == 0)
        return reply;
    error_wrap(err, "the sandbox's answer is malformed");
    return AS_NULL(error_as(err, ERROR_HOST));
}

struct reply reply_of_error(struct pool *pool, const struct error *err)
{
    const size_t size = 2 * sizeof(err->text);
    char *text = pool_alloc(pool, size);

    text_escape(text, size, err->text, strlen(err->text));
    return (struct reply){.error = text, .kind = error_kind_names[err->kind]};
}

int reply_to_error(const struct reply *reply, struct error *err)
{
    error_of(err, error_kind_named(reply->kind), "%s", reply->error);
    if (reply->ended)
        err->code = ESRCH;
    return -1;
}
