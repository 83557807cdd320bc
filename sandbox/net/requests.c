#include "sandbox/net/requests.h"

#include "proto/options.h"
#include "sandbox/net/crossings.h"
#include "sandbox/net/denials.h"
#include "sandbox/net/flows.h"
#include "sandbox/net/forwards.h"
#include "sandbox/net/policy.h"
#include "sandbox/sandbox.h"

static int store(struct sandbox *sandbox, struct error *err)
{
    if (sandbox_save(sandbox, err) < 0)
        return error_wrap(err, "the change holds only until the sandbox stops");
    return 0;
}

int net_apply_change(struct sandbox *sandbox, struct error *err)
{
    flows_judge_again();
    crossings_judge_again();
    return store(sandbox, err);
}

static json_t *changed(struct request *request, int result, struct error *err)
{
    return result < 0 || net_apply_change(request->sandbox, err) < 0 ? NULL : json_object();
}

/* The argument `key`, or NULL and an error. JSON_TRUE stands for either truth value. */
static json_t *argument(struct request *request, const char *key, json_type type, struct error *err)
{
    json_t *value = json_object_get(request->arguments, key);

    if (value && (json_typeof(value) == type || (type == JSON_TRUE && json_is_false(value))))
        return value;
    error_set(err, "the request's \"%s\" is missing, or has the wrong type", key);
    return NULL;
}

json_t *net_list(struct request *request, struct error *err)
{
    json_t *answer = policy_describe();

    (void)err;
    json_object_set_new(answer, "rate-limit",
                        json_integer(json_get_number(request->sandbox->spec, "rate-limit")));
    return answer;
}

json_t *net_add(struct request *request, struct error *err)
{
    json_t *lines = argument(request, "rules", JSON_ARRAY, err);
    bool replace = json_get_flag(request->arguments, "replace");

    return changed(request, lines ? policy_add(lines, replace, err) : -1, err);
}

json_t *net_remove(struct request *request, struct error *err)
{
    json_t *rule = argument(request, "rule", JSON_STRING, err);

    return changed(request, rule ? policy_remove(json_string_value(rule), err) : -1, err);
}

json_t *net_switch(struct request *request, struct error *err)
{
    json_t *on = argument(request, "on", JSON_TRUE, err);

    if (!on)
        return NULL;
    if (json_is_true(on) && policy_mode() == POLICY_NONE && !policy_is_off()) {
        error_set(err, "the sandbox has --net none; stop it, and start it with another --net");
        return NULL;
    }
    policy_set_off(json_is_false(on));
    return changed(request, 0, err);
}

json_t *net_limit(struct request *request, struct error *err)
{
    json_t *rate = argument(request, "rate-limit", JSON_INTEGER, err);

    if (!rate)
        return NULL;
    if (json_integer_value(rate) < 0) {
        error_set(err, "a rate cannot be negative");
        return NULL;
    }
    crossings_set_rate((uint64_t)json_integer_value(rate));
    json_object_set(request->sandbox->spec, "rate-limit", rate);
    return store(request->sandbox, err) < 0 ? NULL : json_object();
}

json_t *net_denials(struct request *request, struct error *err)
{
    (void)err;
    return json_pack("{so}", "denials",
                     denials_list((uint64_t)json_get_number(request->arguments, "since")));
}

json_t *forward_list(struct request *request, struct error *err)
{
    (void)request;
    (void)err;
    return json_pack("{so}", "forwards", forwards_describe());
}

static int store_forwards(struct sandbox *sandbox, struct error *err)
{
    json_object_set_new(sandbox->spec, "publish", forwards_as_options());
    return store(sandbox, err);
}

json_t *forward_add(struct request *request, struct error *err)
{
    json_t *text = argument(request, "forward", JSON_STRING, err);
    json_auto_t *added = text ? forwards_add(json_string_value(text), err) : NULL;

    return added && store_forwards(request->sandbox, err) == 0 ? json_incref(added) : NULL;
}

json_t *forward_remove(struct request *request, struct error *err)
{
    json_t *text = argument(request, "forward", JSON_STRING, err);

    if (!text || forwards_remove(json_string_value(text), err) < 0)
        return NULL;
    return store_forwards(request->sandbox, err) < 0 ? NULL : json_object();
}

/* All or nothing. */
json_t *net_extend(struct request *request, struct error *err)
{
    struct sandbox *sandbox = request->sandbox;
    const json_t *added = json_object_get(request->arguments, "options");
    json_auto_t *wanted = options_layer(sandbox->spec, added);
    json_t *rules = json_object_get(wanted, "rules");
    unsigned earlier_forwards = forwards_count();

    if (forwards_add_all(json_object_get(added, "publish"), err) < 0 ||
        (rules && policy_set_options(rules, err) < 0)) {
        forwards_keep_first(earlier_forwards);
        return NULL;
    }
    json_object_set_new(sandbox->spec, "publish", forwards_as_options());
    json_object_set(sandbox->record, "implied", json_object_get(request->arguments, "implied"));
    return changed(request, 0, err);
}
