/* `net`: the firewall of a running sandbox. */
#include "cli/net.h"

#include <stdio.h>
#include <string.h>

#include "sdk/connection.h"

json_t *cli_net_call(const struct invocation *invocation, json_t *request, struct error *err)
{
    json_auto_t *held = request;
    AUTO_FREE char *name = cli_sandbox_name(invocation, NULL, err);

    return name ? connection_call(name, json_incref(held), err) : NULL;
}

int cli_net_done(const struct invocation *invocation, json_t *answer)
{
    if (!answer)
        return -1;
    if (json_get_flag(invocation->options, "json"))
        return cli_print_json(answer);
    json_decref(answer);
    return 0;
}

/* The request gets the operands as if each had been given to the option `name`. */
static int send_as_option(const struct invocation *invocation, const char *kind, const char *name,
                          struct error *err)
{
    json_auto_t *request = json_pack("{ss}", "request", kind);

    for (char **operand = invocation->operands; *operand; operand++)
        if (options_set(request, options_find(name), *operand, NULL, err) < 0)
            return -1;
    return cli_net_done(invocation, cli_net_call(invocation, json_incref(request), err));
}

int cli_net_allow(const struct invocation *invocation, struct error *err)
{
    return send_as_option(invocation, "net-add", "allow", err);
}

int cli_net_deny(const struct invocation *invocation, struct error *err)
{
    return send_as_option(invocation, "net-add", "deny", err);
}

int cli_net_limit(const struct invocation *invocation, struct error *err)
{
    return send_as_option(invocation, "net-limit", "rate-limit", err);
}

int cli_net_remove(const struct invocation *invocation, struct error *err)
{
    json_t *request = json_pack("{ss so}", "request", "net-remove", "rule",
                                json_from_bytes(*invocation->operands));

    return cli_net_done(invocation, cli_net_call(invocation, request, err));
}

static int switch_network(const struct invocation *invocation, bool on, struct error *err)
{
    json_t *request = json_pack("{ss sb}", "request", "net-switch", "on", on);

    return cli_net_done(invocation, cli_net_call(invocation, request, err));
}

int cli_net_on(const struct invocation *invocation, struct error *err)
{
    return switch_network(invocation, true, err);
}

int cli_net_off(const struct invocation *invocation, struct error *err)
{
    return switch_network(invocation, false, err);
}

int cli_net_list(const struct invocation *invocation, struct error *err)
{
    json_auto_t *answer = cli_net_call(invocation, json_pack("{ss}", "request", "net-list"), err);

    if (!answer || json_get_flag(invocation->options, "json"))
        return cli_net_done(invocation, json_incref(answer));

    const char *mode = json_get_text(answer, "mode");
    json_t *rows = json_pack("[[sss]]", "ACTION", "RULE", "FROM"), *rule;
    size_t i;

    json_array_foreach (json_object_get(answer, "rules"), i, rule)
        json_array_append_new(rows,
                              json_pack("[sss]", json_get_text(rule, "action"),
                                        json_get_text(rule, "rule"), json_get_text(rule, "from")));
    json_array_append_new(rows, json_pack("[sss+]", strcmp(mode, "open") ? "deny" : "allow",
                                          strcmp(mode, "open") ? "*" : "* (but private addresses)",
                                          "--net ", mode));
    cli_print_table(rows);
    if (json_get_number(answer, "rate-limit"))
        printf("\nThe limit is %lld bytes a second.\n", json_get_number(answer, "rate-limit"));
    if (!json_get_flag(answer, "on"))
        puts("\nThe network is off.");
    return 0;
}
