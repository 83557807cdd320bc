#include "spec/spec.h"

#include "base/text.h"
#include "proto/net.h"

#define DNS_PORT "53"

static const char *const workspace_modes[] = {"live", "ro", "review", NULL};
static const char *const net_modes[] = {"none", "allowlist", "open", NULL};
static const char *const accels[] = {"auto", "kvm", "emulate", NULL};

const struct shape workspace_mode_shape = SHAPE_OF_WORDS(workspace_modes);
const struct shape net_mode_shape = SHAPE_OF_WORDS(net_modes);
const struct shape accel_shape = SHAPE_OF_WORDS(accels);

/* clang-format off */
const struct shape mount_shape = SHAPE(mount,
    MEMBER(mount, host, "host", MEMBER_REQUIRED),
    MEMBER(mount, guest, "guest", MEMBER_REQUIRED),
    MEMBER(mount, read_only, "read-only", 0));

const struct shape terminal_shape = SHAPE(terminal,
    MEMBER(terminal, rows, "rows", MEMBER_REQUIRED),
    MEMBER(terminal, columns, "columns", MEMBER_REQUIRED),
    MEMBER(terminal, eof, "eof", MEMBER_SPARSE),
    MEMBER(terminal, errors_apart, "errors-apart", MEMBER_SPARSE),
    MEMBER(terminal, job_control, "job-control", MEMBER_SPARSE));

const struct shape command_shape = SHAPE(command,
    MEMBER(command, argv, "argv", 0),
    MEMBER(command, env, "env", MEMBER_SPARSE),
    MEMBER(command, user, "user", MEMBER_SPARSE),
    MEMBER(command, workdir, "workdir", MEMBER_SPARSE),
    MEMBER(command, timeout, "timeout", MEMBER_SPARSE),
    MEMBER_AS(command, terminal, "terminal", terminal_shape, MEMBER_SPARSE),
    MEMBER(command, detach, "detach", MEMBER_SPARSE),
    MEMBER(command, entrypoint, "entrypoint", MEMBER_SPARSE),
    MEMBER(command, shell, "shell", MEMBER_SPARSE),
    MEMBER(command, no_input, "no-input", MEMBER_SPARSE),
    MEMBER(command, label, "label", MEMBER_SPARSE),
    MEMBER(command, role, "role", MEMBER_SPARSE),
    MEMBER(command, rejoin, "rejoin", MEMBER_SPARSE),
    MEMBER(command, tool, "tool", MEMBER_SPARSE),
    MEMBER(command, as_user, "as-user", MEMBER_SPARSE),
    MEMBER_AS(command, privileges, "privileges", privileges_shape, MEMBER_SPARSE),
    MEMBER(command, first, "first", MEMBER_SPARSE),
    MEMBER(command, one_output, "one-output", MEMBER_SPARSE));
/* clang-format on */

const char *rule_line(struct pool *pool, const struct rule *rule)
{
    char text[RULE_TEXT_SIZE];

    return pool_format(pool, "%s %s", rule->allow ? "allow" : "deny", rule_format(rule, text));
}

static json_t *write_rule(const struct shape *shape, const void *field)
{
    AUTO_POOL struct pool pool = {0};

    (void)shape;
    return json_string(rule_line(&pool, *(const struct rule *const *)field));
}

static int read_rule(const struct shape *shape, void *field, const json_t *json, struct pool *pool,
                     struct error *err)
{
    const char *line = json_string_value(json) ?: "";
    bool allow = text_begins(line, "allow ");
    struct rule *rule = *(struct rule **)field = pool_alloc(pool, sizeof(*rule));

    (void)shape;
    if (!allow && !text_begins(line, "deny "))
        return error_usage(err, "\"%s\" starts with neither allow nor deny", line);
    return rule_parse(rule, allow, strchr(line, ' ') + 1, err) < 0 ? error_as(err, ERROR_USAGE) : 0;
}

const struct shape rule_shape = {.write = write_rule, .read = read_rule};

int spec_check_rule(const struct spec *spec, const struct rule *rule, struct error *err)
{
    AUTO_POOL struct pool pool = {0};

    if (rule->allow && !rule->inbound && spec->net == NET_MODE_NONE)
        return error_usage(err,
                           "\"%s\" can have no effect with --net none; to allow nothing else, "
                           "use --drop-preset all in its place, and to drop a stored rule, "
                           "`agentvm-kvm update --remove allow`",
                           rule_line(&pool, rule));
    if (!rule->inbound && rule->address == NET_GATEWAY_ADDRESS)
        return error_usage(err,
                           "\"%s\" names the gateway, which stands for the host's loopback; "
                           "write 127.0.0.1, or use --host-port",
                           rule_line(&pool, rule));
    return 0;
}

int spec_check(const struct spec *spec, struct error *err)
{
    if (spec->workspace_mode == WORKSPACE_REVIEW && !spec->workspace)
        return error_usage(err, "review mode needs a workspace");
    if (spec->shadows.count && !spec->workspace)
        return error_usage(err, "--shadow needs a --workspace");
    if (texts_have(spec->host_ports, DNS_PORT))
        return error_usage(err, "--host-port 53 is not possible: the gateway answers DNS itself");
    FOR_EACH (rule, spec->rules)
        if (spec_check_rule(spec, rule, err) < 0)
            return -1;
    if (spec->secrets.count && spec->net == NET_MODE_NONE)
        return error_usage(err, "--secret can have no effect with --net none");
    FOR_EACH (secret, spec->secrets)
        if (!secret->file && texts_value(spec->env, secret->name, '='))
            return error_usage(err, "%s is a secret, but --env would put it in the guest",
                               secret->name);
    return 0;
}
