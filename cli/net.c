/* `net` and `forward`: the firewall and the ports of a running sandbox. */
#include <inttypes.h>

#include "cli/cli.h"
#include "cli/commands.h"
#include "cli/print.h"
#include "wire/connection.h"

const struct reply *cli_ask(const struct invocation *invocation, struct request request,
                            struct error *err)
{
    const char *name = cli_sandbox_named(invocation, NULL, err);

    return name ? connection_call(invocation->pool, name, &request, err) : NULL;
}

/* For a request with no answer to print. */
static int order(const struct invocation *invocation, struct request request, struct error *err)
{
    if (!cli_ask(invocation, request, err))
        return -1;
    return invocation->options.json ? print_value(json_object()) : 0;
}

/* The operands are read as if each had been given to the option `name`. */
static int order_as_option(const struct invocation *invocation, enum request_kind kind,
                           const char *name, struct error *err)
{
    struct options given = {0};

    FOR_EACH (operand, invocation->operands)
        if (options_set(invocation->pool, &given, options_find(name), operand, NULL, err) < 0)
            return -1;
    return order(
        invocation,
        (struct request){kind, .rules = given.spec.rules, .rate_limit = given.spec.rate_limit},
        err);
}

int cli_net_allow(const struct invocation *invocation, struct error *err)
{
    return order_as_option(invocation, REQUEST_NET_ADD, "allow", err);
}

int cli_net_deny(const struct invocation *invocation, struct error *err)
{
    return order_as_option(invocation, REQUEST_NET_ADD, "deny", err);
}

int cli_net_limit(const struct invocation *invocation, struct error *err)
{
    return order_as_option(invocation, REQUEST_NET_LIMIT, "rate-limit", err);
}

int cli_net_remove(const struct invocation *invocation, struct error *err)
{
    return order(invocation,
                 (struct request){REQUEST_NET_REMOVE, .rule = cli_operand(invocation, 0)}, err);
}

int cli_net_on(const struct invocation *invocation, struct error *err)
{
    return order(invocation, (struct request){REQUEST_NET_SWITCH, .on = true}, err);
}

int cli_net_off(const struct invocation *invocation, struct error *err)
{
    return order(invocation, (struct request){REQUEST_NET_SWITCH, .on = false}, err);
}

int cli_net_list(const struct invocation *invocation, struct error *err)
{
    const struct reply *reply =
        cli_ask(invocation, (struct request){.kind = REQUEST_NET_LIST}, err);
    struct table table = {.pool = invocation->pool};

    if (!reply)
        return -1;

    const struct firewall *firewall = reply->firewall;
    bool is_open = firewall->mode == NET_MODE_OPEN;
    if (invocation->options.json)
        return print_json(&firewall_shape, firewall);
    TABLE_ADD(&table, "ACTION", "RULE", "FROM");
    FOR_EACH (rule, firewall->rules)
        TABLE_ADD(&table, rule->action, rule->rule, rule->from);
    TABLE_ADD(&table, is_open ? "allow" : "deny", is_open ? "* (but private addresses)" : "*",
              pool_format(invocation->pool, "--net %s", net_mode_shape.words[firewall->mode]));
    table_print(&table);
    if (firewall->rate_limit)
        printf("\nThe limit is %" PRIu64 " bytes a second.\n", firewall->rate_limit);
    if (!firewall->on)
        puts("\nThe network is off.");
    return 0;
}

static const char *host_end(struct pool *pool, const struct port *port)
{
    return pool_format(pool, "%s:%" PRIu64, port->bind, port->host_port);
}

/* Of a range, either all ports are added or none. Only a range gives an array of JSON. */
int cli_forward_add(const struct invocation *invocation, struct error *err)
{
    struct pool *pool = invocation->pool;
    struct texts singles = {0};
    struct ports added = {0};

    if (forward_expand(pool, cli_operand(invocation, 0), &singles, err) < 0)
        return -1;
    FOR_EACH (single, singles) {
        const struct reply *reply =
            cli_ask(invocation, (struct request){REQUEST_FORWARD_ADD, .forward = single}, err);

        if (!reply)
            break;
        APPEND(pool, &added, reply->port);
    }
    if (added.count < singles.count) {
        for (size_t i = 0; i < added.count; i++)
            cli_ask(invocation,
                    (struct request){REQUEST_FORWARD_REMOVE, .forward = singles.items[i]},
                    &(struct error){0});
        return -1;
    }
    if (invocation->options.json)
        return added.count == 1 ? print_json(&port_shape, added.items[0])
                                : print_json_list(&port_shape, &added);
    FOR_EACH (port, added)
        puts(host_end(pool, port));
    return 0;
}

int cli_forward_remove(const struct invocation *invocation, struct error *err)
{
    struct texts singles = {0};

    if (forward_expand(invocation->pool, cli_operand(invocation, 0), &singles, err) < 0)
        return -1;
    FOR_EACH (single, singles)
        if (!cli_ask(invocation, (struct request){REQUEST_FORWARD_REMOVE, .forward = single}, err))
            return -1;
    return invocation->options.json ? print_value(json_object()) : 0;
}

int cli_forward_list(const struct invocation *invocation, struct error *err)
{
    const char *name = cli_sandbox(invocation, err);
    const struct reply *reply =
        name ? connection_call(invocation->pool, name,
                               &(struct request){.kind = REQUEST_FORWARD_LIST}, err)
             : NULL;
    struct table table = {.pool = invocation->pool};

    if (!reply)
        return -1;
    if (invocation->options.json)
        return print_json_list(&port_shape, &reply->ports);
    TABLE_ADD(&table, "HOST", "GUEST", "PROTOCOL");
    FOR_EACH (port, reply->ports)
        TABLE_ADD(&table, host_end(table.pool, port),
                  pool_format(table.pool, "%s:%" PRIu64, port->guest_address ?: "localhost",
                              port->guest_port),
                  port->protocol);
    return table_print(&table);
}
