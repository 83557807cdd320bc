/* The verbs for a container that exists. The lower runtime has the last word on its state. */
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/syscall.h>

#include "base/file.h"
#include "base/text.h"
#include "oci/attend.h"
#include "oci/lower.h"
#include "proto/json.h"
#include "proto/link.h"
#include "spec/state.h"

#define KEEPER_PATIENCE_MS 2000

/* A container whose `create` was cut short has none with the lower runtime. */
static json_t *read_state(const struct invocation *invocation, const struct oci_record *record)
{
    bool is_being_made = oci_record_is_being_made(record);
    const char *text = is_being_made ? NULL
                                     : lower_run(invocation, record, WORDS("state", record->id),
                                                 &(struct error){0});
    json_t *state = text ? json_loads(text, 0, NULL) : NULL;

    if (!state)
        state = json_pack("{ss ss ss si}", "ociVersion", OCI_VERSION, "id", record->id, "status",
                          is_being_made ? "creating" : "stopped", "pid", 0);
    json_object_set_new(state, "bundle", json_from_bytes(record->bundle ?: ""));
    return state;
}

static const char *read_status(const struct invocation *invocation, const struct oci_record *record)
{
    json_auto_t *state = read_state(invocation, record);

    return pool_format(invocation->pool, "%s", json_get_text(state, "status") ?: "stopped");
}

/* After the lower runtime has refused, in words that vary with it. */
static int explain_state(const struct invocation *invocation, const struct oci_record *record,
                         const char *verb, const char *needed, struct error *err)
{
    const char *status = read_status(invocation, record);

    if (strcmp(status, needed) == 0)
        return -1;
    return error_of(err, ERROR_WRONG_STATE, "cannot %s container %s: it is %s, and not %s", verb,
                    record->id, status, needed);
}

int oci_state(const struct invocation *invocation, struct error *err)
{
    const struct oci_record *record = oci_record_open(invocation, err);

    if (!record)
        return -1;

    json_auto_t *state = read_state(invocation, record);
    json_dumpf(state, stdout, JSON_INDENT(2));
    return puts("") < 0;
}

int oci_start(const struct invocation *invocation, struct error *err)
{
    const struct oci_record *record = oci_record_open(invocation, err);

    if (!record)
        return -1;
    if (lower_run(invocation, record, WORDS("start", record->id), err))
        return EXIT_SUCCESS;
    return explain_state(invocation, record, "start", "created", err);
}

int oci_ps(const struct invocation *invocation, struct error *err)
{
    const struct oci_record *record = oci_record_open(invocation, err);
    const char *format = invocation->format ?: "table";
    const char *text =
        record ? lower_run(invocation, record, WORDS("ps", "--format", format, record->id), err)
               : NULL;

    return text ? puts(text) < 0 : -1;
}

static int read_signal(const char *text, struct error *err)
{
    const char *name = strncasecmp(text, "SIG", 3) == 0 ? text + 3 : text;
    long number = strtol(name + strcspn(name, "+-"), NULL, 10);
    uint64_t plain;

    for (int signal = 1; signal < SIGRTMIN; signal++)
        if (sigabbrev_np(signal) && strcasecmp(name, sigabbrev_np(signal)) == 0)
            return signal;
    if (strncasecmp(name, "RTMIN", 5) == 0 && number >= 0 && number <= SIGRTMAX - SIGRTMIN)
        return SIGRTMIN + (int)number;
    if (strncasecmp(name, "RTMAX", 5) == 0 && number <= 0 && number >= SIGRTMIN - SIGRTMAX)
        return SIGRTMAX + (int)number;
    if (text_to_number(text, 0, (uint64_t)SIGRTMAX, &plain, err) == 0)
        return (int)plain;
    return error_usage(err, "there is no signal '%.100s'", text);
}

static bool is_paused(const struct oci_record *record)
{
    return faccessat(record->dir, RECORD_PAUSED, F_OK, 0) == 0;
}

static void await_keeper(const struct oci_record *record)
{
    pid_t keeper = oci_record_keeper(record);
    AUTO_CLOSE int handle = keeper ? (int)syscall(SYS_pidfd_open, keeper, 0) : -1;

    if (handle >= 0)
        poll(&(struct pollfd){.fd = handle, .events = POLLIN}, 1, KEEPER_PATIENCE_MS);
}

static bool tell_keeper(const struct oci_record *record, int signal)
{
    pid_t keeper = oci_record_keeper(record);

    return keeper && sigqueue(keeper, ATTEND_ORDER, (union sigval){signal}) == 0;
}

/* In the guest first, whose kernel then writes what the processes had changed in shared mappings.
 */
static bool kill_in_guest(const struct oci_record *record)
{
    if (is_paused(record) || !tell_keeper(record, SIGKILL))
        return false;
    await_keeper(record);
    return true;
}

int oci_kill(const struct invocation *invocation, struct error *err)
{
    int signal = invocation->words.count ? read_signal(*invocation->words.items, err) : SIGTERM;
    const struct oci_record *record = signal < 0 ? NULL : oci_record_open(invocation, err);

    if (!record)
        return -1;
    if (signal && signal != SIGKILL &&
        tell_keeper(record, signal | (invocation->all ? LINK_SIGNAL_ALL : 0)))
        return EXIT_SUCCESS;

    bool was_running = signal == SIGKILL && kill_in_guest(record);
    const char *number = pool_format(invocation->pool, "%d", signal);
    if (lower_run(invocation, record,
                  is_paused(record) ? WORDS("kill", "--all", record->id, number)
                                    : WORDS("kill", record->id, number),
                  err))
        return EXIT_SUCCESS;
    if (strcmp(read_status(invocation, record), "stopped") != 0)
        return -1;
    /* containerd looks for these words. */
    return was_running || invocation->all
               ? EXIT_SUCCESS
               : error_of(err, ERROR_WRONG_STATE, "container not running");
}

int oci_delete(const struct invocation *invocation, struct error *err)
{
    const struct oci_record *record = oci_record_open(invocation, err);

    if (!record)
        return invocation->force && err->kind == ERROR_NOT_FOUND ? EXIT_SUCCESS : -1;
    if (oci_record_is_being_made(record)) {
        if (!invocation->force)
            return explain_state(invocation, record, "delete", "stopped", err);
        oci_record_await(record);
        return oci_delete(invocation, err);
    }
    if (invocation->force)
        kill_in_guest(record);

    const char *const *words =
        invocation->force ? WORDS("delete", "--force", record->id) : WORDS("delete", record->id);
    /* If `create` was cut short, the lower runtime may not know it. */
    if (!lower_run(invocation, record, words, err) &&
        lower_run(invocation, record, WORDS("state", record->id), &(struct error){0}))
        return explain_state(invocation, record, "delete", "stopped", err);
    await_keeper(record);
    /* A supervisor that was killed has not removed its directory. */
    if (record->sandbox && state_remove(record->sandbox, err) < 0)
        return -1;
    return file_remove_tree(record->path, err);
}

static int tell_sandbox(const struct invocation *invocation, const struct oci_record *record,
                        enum request_kind kind, struct error *err)
{
    bool is_told = !record->sandbox || connection_call(invocation->pool, record->sandbox,
                                                       &(struct request){.kind = kind}, err);

    return is_told ? 0 : -1;
}

/* The cgroup's freezer would stop the guest too, but this way its clock is set right afterwards. */
int oci_pause(const struct invocation *invocation, struct error *err)
{
    const struct oci_record *record = oci_record_open(invocation, err);

    if (!record)
        return -1;
    if (strcmp(read_status(invocation, record), "running") != 0)
        return explain_state(invocation, record, "pause", "running", err);
    if (tell_sandbox(invocation, record, REQUEST_PAUSE, err) < 0)
        return -1;
    if (lower_run(invocation, record, WORDS("pause", record->id), err))
        return state_write_volatile(record->dir, RECORD_PAUSED, "", err);
    tell_sandbox(invocation, record, REQUEST_RESUME, &(struct error){0});
    return -1;
}

int oci_resume(const struct invocation *invocation, struct error *err)
{
    const struct oci_record *record = oci_record_open(invocation, err);

    if (!record)
        return -1;
    if (strcmp(read_status(invocation, record), "paused") != 0)
        return explain_state(invocation, record, "resume", "paused", err);
    if (!lower_run(invocation, record, WORDS("resume", record->id), err))
        return -1;
    unlinkat(record->dir, RECORD_PAUSED, 0);
    return tell_sandbox(invocation, record, REQUEST_RESUME, err);
}
