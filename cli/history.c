/* `history` and `undo`. */
#include <inttypes.h>

#include "base/log.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/print.h"
#include "core/review/review.h"

int cli_place(const struct invocation *invocation, const char **where, struct error *err)
{
    *where = cli_operand(invocation, 0) ?: invocation->options.name;
    if (!*where || workspace_is_path(*where))
        return 0;
    *where = cli_sandbox(invocation, err);
    return *where ? 0 : -1;
}

int cli_select(const struct invocation *invocation, struct selection *selection, struct error *err)
{
    const struct options *flags = &invocation->options;
    const char *where;

    if (cli_place(invocation, &where, err) < 0)
        return -1;
    *selection = (struct selection){
        .step = flags->to ?: flags->since, .paths = invocation->rest, .caller = invocation->caller};
    return history_locate(invocation->pool, selection, where, err);
}

int cli_history(const struct invocation *invocation, struct error *err)
{
    struct selection selection;
    struct table table = {.pool = invocation->pool};
    struct steps steps = {0};

    if (cli_select(invocation, &selection, err) < 0 ||
        history_list(invocation->pool, selection.root, &steps, err) < 0)
        return -1;
    if (invocation->options.json)
        return print_json_list(&step_shape, &steps);
    FOR_EACH (step, steps)
        if (step->damage)
            log_line("warning: step %s cannot be taken back, as %s", step->id, step->damage);
    TABLE_ADD(&table, "STEP", "TIME", "FILES", "SANDBOX", "COMMAND");
    FOR_EACH (step, steps)
        TABLE_ADD(&table, step->id, cell_time(table.pool, step->time),
                  cell_number(table.pool, step->files), step->sandbox, step->command);
    return table_print(&table);
}

int cli_undo(const struct invocation *invocation, struct error *err)
{
    struct selection selection;
    struct undone undone = {0};

    if (cli_select(invocation, &selection, err) < 0 ||
        history_undo(invocation->pool, &selection, &undone, err) < 0)
        return -1;
    if (invocation->options.json)
        return print_json(&undone_shape, &undone) ?: undone.left.count ? EXIT_FAILURE : 0;
    if (undone.first)
        caller_notice(invocation->caller, "taking %s back to before step %s: %s", undone.root,
                      undone.first->id, undone.first->command);
    if (!invocation->options.quiet)
        cli_print_paths(invocation->pool, "undone", undone.paths);
    FOR_EACH (refusal, undone.left)
        log_line("left %s: %s", refusal->path, refusal->reason);
    if (undone.root && !invocation->options.quiet)
        cli_mention_held(invocation->pool, undone.root, 0);
    return undone.left.count ? EXIT_FAILURE : 0;
}

void cli_mention_changes(struct caller *caller, const char *sandbox, const struct spec *spec,
                         uint64_t since_ns)
{
    struct pool *pool = caller->pool;
    struct texts roots = history_roots(pool, spec);
    bool counts = sandbox && !caller->quiet && isatty(STDERR_FILENO);

    FOR_EACH (root, roots) {
        uint64_t count = counts ? history_count(pool, &(struct selection){root, .sandbox = sandbox,
                                                                          .since_ns = since_ns})
                                : 0;

        if (count) {
            const char *where = cli_operand_for(pool, root);

            log_line("%" PRIu64 " file%s changed: `agentvm-kvm diff%s` shows that, and "
                     "`agentvm-kvm undo%s` takes it back",
                     count, count == 1 ? "" : "s", where, where);
        }
        if (caller->quiet)
            review_list_held(pool, root, since_ns); /* which drops what changes nothing */
        else
            cli_mention_held(pool, root, since_ns);
    }
}
