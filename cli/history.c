/* `history` and `undo`. */
#include <inttypes.h>

#include "base/log.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/print.h"

int cli_select(const struct invocation *invocation, struct selection *selection, struct error *err)
{
    const struct options *flags = &invocation->options;

    *selection = (struct selection){
        .step = flags->to ?: flags->since, .paths = invocation->rest, .caller = invocation->caller};
    return history_locate(invocation->pool, selection, cli_operand(invocation, 0) ?: flags->name,
                          err);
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
    struct table table = {.pool = invocation->pool};
    struct undone undone = {0};
    size_t of_git = 0;

    if (cli_select(invocation, &selection, err) < 0 ||
        history_undo(invocation->pool, &selection, &undone, err) < 0)
        return -1;
    if (invocation->options.json)
        return print_json(&undone_shape, &undone) ?: undone.left.count ? EXIT_FAILURE : 0;
    if (undone.first)
        caller_notice(invocation->caller, "taking %s back to before step %s: %s", undone.root,
                      undone.first->id, undone.first->command);
    FOR_EACH (path, undone.paths) {
        of_git += path_git_length(path) > 0;
        if (!path_git_length(path))
            TABLE_ADD(&table, "undone", path);
    }
    if (of_git)
        TABLE_ADD(&table, "undone", pool_format(table.pool, "(%zu of git's own files)", of_git));
    if (!invocation->options.quiet)
        table_print(&table);
    fflush(stdout);
    FOR_EACH (refusal, undone.left)
        log_line("left %s: %s", refusal->path, refusal->reason);
    return undone.left.count ? EXIT_FAILURE : 0;
}

void cli_mention_changes(struct caller *caller, const char *sandbox, const struct plan *plan,
                         uint64_t since_ns)
{
    struct pool *pool = caller->pool;

    if (caller->quiet || !isatty(STDERR_FILENO))
        return;

    const struct spec *spec = &plan_users_options(pool, plan)->spec;
    const char *here = pool_adopt(pool, getcwd(NULL, 0));
    struct texts roots = history_roots(pool, spec);
    FOR_EACH (root, roots) {
        uint64_t count = history_count(
            pool, &(struct selection){root, .sandbox = sandbox, .since_ns = since_ns});
        const char *where = text_equals(here, root) ? "" : pool_format(pool, " %s", root);

        if (count)
            log_line("%" PRIu64 " file%s changed: `agentvm-kvm diff%s` shows that, and "
                     "`agentvm-kvm undo%s` takes it back",
                     count, count == 1 ? "" : "s", where, where);
    }
}
