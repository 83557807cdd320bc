/* `list`, `ps`, `status` and `inspect`. */
#include <inttypes.h>

#include "cli/commands.h"
#include "cli/print.h"
#include "core/sandboxes.h"

const struct description *cli_describe(const struct invocation *invocation, const char *name,
                                       struct error *err)
{
    static const struct status absent = {.state = SANDBOX_ABSENT};
    const struct description *description =
        name ? sandboxes_describe(invocation->pool, name, false, err) : NULL;

    if (description || (name && err->kind != ERROR_NOT_FOUND))
        return description;
    return POOL_COPY(invocation->pool, (struct description){name, .status = &absent});
}

int cli_report(const struct invocation *invocation, const char *name, struct error *err)
{
    if (!invocation->options.json)
        return 0;

    const struct description *description = cli_describe(invocation, name, err);
    return description ? print_json(&description_shape, description) : -1;
}

static bool continues_range(const struct port *last, const struct port *next)
{
    return next->host_port == last->host_port + 1 && next->guest_port == last->guest_port + 1 &&
           !strcmp(next->bind, last->bind) && !strcmp(next->protocol, last->protocol);
}

static const char *port_range(struct pool *pool, uint64_t first, uint64_t last)
{
    return first == last ? cell_number(pool, first)
                         : pool_format(pool, "%" PRIu64 "-%" PRIu64, first, last);
}

/* Those that it listens on now, as Docker shows them: 127.0.0.1:8080->80/tcp. */
static const char *ports_cell(struct pool *pool, const struct vitals *vitals)
{
    struct ports ports = vitals && vitals->network ? vitals->network->forwards : (struct ports){0};
    struct texts ranges = {0};

    for (size_t i = 0; i < ports.count; i++) {
        const struct port *first = ports.items[i];

        while (i + 1 < ports.count && continues_range(ports.items[i], ports.items[i + 1]))
            i++;
        APPEND(pool, &ranges,
               pool_format(pool, "%s:%s->%s/%s", first->bind,
                           port_range(pool, first->host_port, ports.items[i]->host_port),
                           port_range(pool, first->guest_port, ports.items[i]->guest_port),
                           first->protocol));
    }
    return ranges.count ? texts_join(pool, ranges, ",", "") + 1 : NULL;
}

static int print_list(const struct invocation *invocation, bool with_stopped, struct error *err)
{
    static const struct details unknown = {.kept = true};
    struct pool *pool = invocation->pool;
    struct table table = {.pool = pool};
    struct descriptions all = {0}, list = {0};

    if (sandboxes_list(pool, &invocation->options, &all, err) < 0)
        return -1;
    FOR_EACH (sandbox, all)
        if (with_stopped || (sandbox->details && sandbox->status->state != SANDBOX_STOPPED))
            APPEND(pool, &list, sandbox);
    if (invocation->options.json)
        return print_json_list(&description_shape, &list);
    if (invocation->options.quiet) {
        FOR_EACH (sandbox, list)
            TABLE_ADD(&table, sandbox->name);
        return table_print(&table);
    }
    TABLE_ADD(&table, "NAME", "STATE", "KEPT", "IMAGE", "PORTS", "WORKSPACE");
    FOR_EACH (sandbox, list) {
        const struct details *details = sandbox->details ?: &unknown;

        TABLE_ADD(&table, sandbox->name, sandbox_state_names[sandbox->status->state],
                  details->kept ? "yes" : "no", details->spec.image,
                  ports_cell(pool, sandbox->status->vitals), details->spec.workspace);
    }
    return table_print(&table);
}

int cli_list(const struct invocation *invocation, struct error *err)
{
    return print_list(invocation, true, err);
}

int cli_ps(const struct invocation *invocation, struct error *err)
{
    return print_list(invocation, invocation->options.all, err);
}

static void add_row(struct table *table, const char *title, const char *value)
{
    if (value)
        TABLE_ADD(table, title, value);
}

/* A list has a row for each item, as it would be typed. */
static void add_items(struct table *table, const char *title, const struct options *options,
                      const struct option_row *row)
{
    FOR_EACH (item, *(const struct list *)((const char *)options + row->offset))
        add_row(table, title, row->type->spell(table->pool, item));
}

static void add_access(struct table *table, const struct description *sandbox)
{
    const struct options *options = sandbox->details->options;
    const struct vitals *vitals = sandbox->status->vitals;
    const struct spec *spec = &options->spec;
    struct pool *pool = table->pool;

    add_row(table, "workspace", spec->workspace);
    add_row(table, "mode",
            spec->workspace ? workspace_mode_shape.words[spec->workspace_mode] : NULL);
    add_items(table, "mount", options, OPTION_ROW(spec.mounts));
    add_items(table, "hide", options, OPTION_ROW(spec.hides));
    add_items(table, "hold back", options, OPTION_ROW(spec.held_back));
    add_row(
        table, "network",
        pool_format(pool, "%s%s", net_mode_shape.words[spec->net],
                    vitals && vitals->network && !vitals->network->on && spec->net != NET_MODE_NONE
                        ? ", switched off"
                        : ""));
    add_items(table, "rule", options, OPTION_ROW(spec.rules));
    if (!vitals || !vitals->network)
        add_items(table, "port", options, OPTION_ROW(spec.forwards));
    else
        FOR_EACH (port, vitals->network->forwards)
            add_row(table, "port",
                    pool_format(pool, "%s:%" PRIu64 ":%" PRIu64 "/%s", port->bind, port->host_port,
                                port->guest_port, port->protocol));
    add_items(table, "host port", options, OPTION_ROW(spec.host_ports));
    FOR_EACH (secret, spec->secrets)
        add_row(table, "secret",
                pool_format(pool, "%s@%s", secret->name ?: "(stored)", secret->hosts));
    for (const struct option_row *row = option_rows; row->name; row++)
        if (row->traits & OPTION_LIFTS && *((const bool *)options + row->offset))
            add_row(table, "lifted", pool_format(pool, "--%s", row->name));

    struct options passing = *options_layer(pool, NULL, sandbox->details->until_stop);
    for (const struct option_row *row; (row = options_first_given(&passing));) {
        add_row(table, "until stop", pool_format(pool, "--%s", row->name));
        options_move(row, &passing, &(struct options){0});
    }
}

static const char *describe_job(struct pool *pool, const struct job *job)
{
    if (job->end)
        return pool_format(pool, "%s: ended with status %" PRIu64, job->command, job->end->status);
    return pool_format(pool, "%s: %s", job->command,
                       job->state == JOB_RUNNING ? "running" : "lost");
}

static void print_status(struct pool *pool, const struct description *sandbox)
{
    const struct details *details = sandbox->details;
    const struct status *status = sandbox->status;
    const struct spec *spec = &details->spec;
    struct table table = {.pool = pool};

    add_row(&table, "name", sandbox->name);
    add_row(&table, "state", sandbox_state_names[status->state]);
    add_row(&table, "reason", status->reason);
    add_access(&table, sandbox);
    add_row(&table, "image", spec->image);
    add_row(&table, "accel", status->vitals ? accel_shape.words[status->vitals->accel] : NULL);
    add_row(&table, "machine",
            pool_format(pool, "%" PRIu64 " processors, %" PRIu64 " MiB", spec->cpus,
                        (uint64_t)(spec->memory / MIB)));
    if (details->kept)
        add_row(&table, "disk",
                pool_format(pool, "%" PRIu64 " of %" PRIu64 " MiB",
                            (uint64_t)(details->disk_used / MIB), (uint64_t)(spec->disk / MIB)));
    add_row(&table, "history",
            details->history_used ? cell_megabytes(pool, details->history_used) : NULL);
    add_row(&table, "created", cell_time(pool, details->created));
    add_row(&table, "started", status->vitals ? cell_time(pool, status->vitals->started) : NULL);
    add_items(&table, "label", details->options, OPTION_ROW(spec.labels));
    FOR_EACH (job, status->jobs)
        add_row(&table, job->is_main ? "command" : "job", describe_job(pool, job));
    table_print(&table);
}

static void print_work(struct pool *pool, const struct work_summary *work)
{
    struct table table = {.pool = pool};

    TABLE_ADD(&table, "REPOSITORY", "BRANCH", "UNCOMMITTED", "COMMITS", "UNPUSHED", "PULL REQUEST");
    FOR_EACH (repository, work->repositories) {
        const struct worktree_counts *counts = repository->counts;

        if (!counts)
            TABLE_ADD(&table, repository->name, NULL, NULL, NULL, NULL, repository->error);
        else
            TABLE_ADD(&table, repository->name, repository->branch ?: "(detached)",
                      cell_number(pool, counts->uncommitted), cell_number(pool, counts->commits),
                      cell_number(pool, counts->unpushed), repository->pull_request);
    }
    putchar('\n');
    table_print(&table);
}

int cli_status(const struct invocation *invocation, struct error *err)
{
    const char *name = cli_sandbox(invocation, err);
    const struct description *sandbox =
        name ? sandboxes_describe(invocation->pool, name, true, err) : NULL;

    if (!sandbox)
        return -1;
    if (sandbox->error)
        return error_set(err, "%s", sandbox->error);
    if (invocation->options.json)
        return print_json(&description_shape, sandbox);
    print_status(invocation->pool, sandbox);
    if (sandbox->work)
        print_work(invocation->pool, sandbox->work);
    return 0;
}

int cli_inspect(const struct invocation *invocation, struct error *err)
{
    struct descriptions list = {0};

    for (size_t i = 0; i < MAX(invocation->operands.count, 1); i++) {
        const char *name = cli_sandbox_named(invocation, cli_operand(invocation, i), err);
        const struct description *sandbox =
            name ? sandboxes_describe(invocation->pool, name, true, err) : NULL;

        if (!sandbox)
            return -1;
        APPEND(invocation->pool, &list, sandbox);
    }
    return print_json_list(&description_shape, &list);
}
