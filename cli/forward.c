/* `forward`: the host's ports that lead into a running sandbox. */
#include "cli/net.h"

static json_t *call_with_operand(const struct invocation *invocation, const char *kind,
                                 struct error *err)
{
    return cli_net_call(
        invocation,
        json_pack("{ss so}", "request", kind, "forward", json_from_bytes(*invocation->operands)),
        err);
}

static json_t *host_end(const json_t *forward)
{
    return json_sprintf("%s:%lld", json_get_text(forward, "bind"),
                        json_get_number(forward, "host-port"));
}

int cli_forward_add(const struct invocation *invocation, struct error *err)
{
    json_t *forward = call_with_operand(invocation, "forward-add", err);

    if (forward && !json_get_flag(invocation->options, "json"))
        cli_print_table(json_pack("[[o]]", host_end(forward)));
    return cli_net_done(invocation, forward);
}

int cli_forward_remove(const struct invocation *invocation, struct error *err)
{
    return cli_net_done(invocation, call_with_operand(invocation, "forward-remove", err));
}

int cli_forward_list(const struct invocation *invocation, struct error *err)
{
    json_auto_t *answer =
        cli_net_call(invocation, json_pack("{ss}", "request", "forward-list"), err);
    json_t *forwards = json_object_get(answer, "forwards"), *forward;
    size_t i;

    if (!answer || json_get_flag(invocation->options, "json"))
        return cli_net_done(invocation, json_incref(forwards));

    json_t *rows = json_pack("[[sss]]", "HOST", "GUEST", "PROTOCOL");
    json_array_foreach (forwards, i, forward) {
        json_t *guest =
            json_sprintf("%s:%lld", json_get_text(forward, "guest-address") ?: "localhost",
                         json_get_number(forward, "guest-port"));

        json_array_append_new(
            rows, json_pack("[oos]", host_end(forward), guest, json_get_text(forward, "protocol")));
    }
    return cli_print_table(rows);
}
