/*
 * `exec`. The lower runtime has no part in it: the process that the engine sees is this one or its
 * child, which stays on the host and attends the real one.
 */
#include <fcntl.h>
#include <sys/ioctl.h>
#include <termios.h>

#include "base/text.h"
#include "oci/attend.h"
#include "oci/detach.h"
#include "oci/process.h"
#include "oci/record.h"

struct visit {
    struct detachment detachment;
    struct attendance attendance;
    const struct oci_record *record;
    const struct command *command;
};

static int read_id(const char *text, uint64_t *id, struct error *err)
{
    return text_to_number(text, 0, UINT32_MAX - 1, id, err) < 0
               ? error_wrap(err, "a user or a group")
               : 0;
}

static int change_user(const struct invocation *invocation, struct oci_process *process,
                       struct error *err)
{
    struct pool *pool = invocation->pool;
    struct oci_user *user = POOL_COPY(pool, process->user ? *process->user : (struct oci_user){0});
    char *group = invocation->user ? pool_format(pool, "%s", invocation->user) : NULL;
    const char *name = strsep(&group, ":");

    process->user = user;
    if ((name && read_id(name, &user->uid, err) < 0) ||
        (group && read_id(group, &user->gid, err) < 0))
        return -1;
    FOR_EACH (text, invocation->groups) {
        uint64_t *id = pool_alloc(pool, sizeof(*id));

        if (read_id(text, id, err) < 0)
            return -1;
        APPEND(pool, &user->groups, (const int64_t *)id);
    }
    return 0;
}

/* Without a file, it is the container's first process, as the flags change that. */
static struct oci_process *process_from_flags(const struct invocation *invocation,
                                              const struct oci_record *record, struct error *err)
{
    struct pool *pool = invocation->pool;
    struct texts words = invocation->words, added = invocation->capabilities;

    if (words.count && strcmp(*words.items, "--") == 0)
        words = texts_of(words.items + 1);
    if (!words.count)
        return AS_NULL(error_usage(err, "exec needs a command, or --process"));

    struct oci_process *process = bundle_load_process(
        pool, pool_format(pool, "%s/" BUNDLE_CONFIG, record->bundle), "process", err);
    if (!process || change_user(invocation, process, err) < 0)
        return NULL;

    struct oci_capabilities sets =
        process->capabilities ? *process->capabilities : (struct oci_capabilities){0};
    sets.bounding = texts_concat(pool, sets.bounding, added);
    sets.effective = texts_concat(pool, sets.effective, added);
    sets.permitted = texts_concat(pool, sets.permitted, added);
    process->capabilities = POOL_COPY(pool, sets);
    process->args = words;
    process->env = texts_concat(pool, process->env, invocation->env);
    process->cwd = invocation->cwd ?: process->cwd;
    process->terminal = invocation->tty;
    process->no_new_privileges |= invocation->no_new_privileges;
    return process;
}

static int start(struct detachment *detachment, struct error *err)
{
    struct visit *visit = container_of(detachment, struct visit, detachment);

    return attend_start(&visit->attendance, visit->record->sandbox, visit->command, err);
}

static int serve(struct detachment *detachment)
{
    return (int)attend(&container_of(detachment, struct visit, detachment)->attendance).status;
}

/* With this process's own terminal, if the command is to have one. */
static int run_attached(const struct invocation *invocation, struct visit *visit,
                        struct terminal *terminal, struct error *err)
{
    struct termios before, raw;
    struct winsize size;
    bool takes_terminal = terminal && tcgetattr(STDIN_FILENO, &before) == 0;

    if (terminal && ioctl(STDIN_FILENO, TIOCGWINSZ, &size) == 0)
        *terminal = (struct terminal){.rows = size.ws_row, .columns = size.ws_col};
    attend_block_signals();
    if (start(&visit->detachment, err) < 0 || detach_tell_pid(invocation, getpid(), err) < 0)
        return -1;
    if (takes_terminal) {
        raw = before;
        cfmakeraw(&raw);
        tcsetattr(STDIN_FILENO, TCSADRAIN, &raw);
    }

    int status = serve(&visit->detachment);
    if (takes_terminal)
        tcsetattr(STDIN_FILENO, TCSADRAIN, &before);
    return status;
}

int oci_exec(const struct invocation *invocation, struct error *err)
{
    const struct oci_record *record = oci_record_open(invocation, err);

    if (!record)
        return -1;
    if (record->lower && !record->sandbox)
        return error_usage(err, "container %s only holds its pod together, and runs nothing",
                           record->id);
    if (!oci_record_keeper(record))
        return error_of(err, ERROR_WRONG_STATE, "cannot exec in a stopped container");
    if (faccessat(record->dir, RECORD_PAUSED, F_OK, 0) == 0)
        return error_of(err, ERROR_WRONG_STATE, "cannot exec in a paused container");

    const struct oci_process *process =
        invocation->process ? bundle_load_process(invocation->pool, invocation->process, NULL, err)
                            : process_from_flags(invocation, record, err);
    const struct command *command =
        process ? process_plan(invocation->pool, process, record->secrets, err) : NULL;
    if (!command)
        return -1;

    struct visit visit = {
        {command->terminal, -1, start, serve}, {invocation->caller, .stub = -1}, record, command};
    if (!invocation->detach)
        return run_attached(invocation, &visit, (struct terminal *)command->terminal, err);

    pid_t pid = detach(invocation, &visit.detachment, err);
    if (pid > 0 && detach_tell_pid(invocation, pid, err) == 0)
        return EXIT_SUCCESS;
    if (pid > 0)
        kill(pid, SIGKILL);
    return -1;
}
