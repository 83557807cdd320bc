#include "supervisor/requests.h"

#include "spec/state.h"
#include "supervisor/launch.h"
#include "supervisor/net/requests.h"

#define IN(state) (1U << SANDBOX_##state)
#define ALWAYS (~0U)
#define PASSING (IN(STARTING) | IN(SAVING) | IN(SUSPENDED)) /* a request waits these out */
#define AWAKE (~(IN(SAVING) | IN(SUSPENDED)))

/* One that is only being read is stopped, as far as its user can tell. */
static enum sandbox_state state_shown(const struct sandbox *sandbox)
{
    if (sandbox->is_inspected)
        return SANDBOX_STOPPED;
    return sandbox->spare.is_waiting && sandbox->state == SANDBOX_STARTING ? SANDBOX_SPARE
                                                                           : sandbox->state;
}

static enum call_outcome status(struct call *call, struct error *err)
{
    struct sandbox *sandbox = call->sandbox;
    bool emulated = sandbox->machine && machine_status(sandbox->machine)->emulated;
    struct vitals vitals = {
        .pid = (uint64_t)getpid(),
        .started = (uint64_t)sandbox->started,
        .commands = sandbox->commands.count,
        .accel = emulated ? ACCEL_EMULATE : ACCEL_KVM,
        .network = !sandbox->network ? NULL : network_traffic(sandbox->network, &call->pool)};
    struct status status = {.state = state_shown(sandbox),
                            .reason = sandbox->pause_reason,
                            .jobs = jobs_list(sandbox, &call->pool, 0),
                            .vitals = POOL_COPY(&call->pool, vitals)};

    (void)err;
    call->reply.status = POOL_COPY(&call->pool, status);
    return CALL_ANSWERED;
}

static enum call_outcome pause_guest(struct call *call, struct error *err)
{
    return sandbox_pause(call->sandbox, NULL, err);
}

static enum call_outcome resume_guest(struct call *call, struct error *err)
{
    return sandbox_resume(call->sandbox, err);
}

/* These two have no answer: the connection closes when the sandbox has ended. */
static enum call_outcome stop(struct call *call, struct error *err)
{
    struct sandbox *sandbox = call->sandbox;

    (void)err;
    /* The processes of a suspended guest get their TERM too. */
    if (sandbox->state == SANDBOX_SUSPENDED)
        launch_wake(sandbox);
    if (sandbox->state == SANDBOX_STARTING && state_has_memory(sandbox->dir))
        return CALL_POSTPONED;
    sandbox_stop(sandbox);
    return CALL_HELD;
}

static enum call_outcome kill_guest(struct call *call, struct error *err)
{
    error_of(err, ERROR_WRONG_STATE, "the sandbox was destroyed, or restored from a snapshot");
    sandbox_fail(call->sandbox, err);
}

static const struct {
    request_handler *handle;
    unsigned states;
} handlers[REQUEST_KINDS] = {
    [REQUEST_LAUNCH] = {launch, ALWAYS},
    [REQUEST_CLAIM] = {launch_claim, ALWAYS},
    [REQUEST_STATUS] = {status, ALWAYS},
    [REQUEST_WAIT] = {startup_wait, AWAKE},
    [REQUEST_EVENTS] = {announce_subscribe, ALWAYS},
    [REQUEST_EXEC] = {commands_exec, IN(RUNNING)},
    [REQUEST_ATTACH] = {commands_attach, IN(RUNNING)},
    [REQUEST_PAUSE] = {pause_guest, IN(RUNNING) | IN(PAUSED)},
    [REQUEST_RESUME] = {resume_guest, ~PASSING},
    [REQUEST_SAVE] = {saving_save, IN(RUNNING)},
    [REQUEST_SUSPEND] = {saving_suspend, IN(RUNNING) | IN(SUSPENDED)},
    [REQUEST_STOP] = {stop, ALWAYS},
    [REQUEST_KILL] = {kill_guest, ALWAYS},
    [REQUEST_EXTEND] = {refit_extend, ALWAYS},
    [REQUEST_NET_LIST] = {net_list, ALWAYS},
    [REQUEST_NET_ADD] = {net_add, ALWAYS},
    [REQUEST_NET_REMOVE] = {net_remove, ALWAYS},
    [REQUEST_NET_SWITCH] = {net_switch, ALWAYS},
    [REQUEST_NET_LIMIT] = {net_limit, ALWAYS},
    [REQUEST_NET_DENIALS] = {net_denials, ALWAYS},
    [REQUEST_NET_WATCH] = {net_watch, ALWAYS},
    [REQUEST_FORWARD_LIST] = {forward_list, ALWAYS},
    [REQUEST_FORWARD_ADD] = {forward_add, ALWAYS},
    [REQUEST_FORWARD_REMOVE] = {forward_remove, ALWAYS},
};

static bool is_for_any(enum request_kind kind)
{
    return kind == REQUEST_STATUS || kind == REQUEST_STOP || kind == REQUEST_KILL;
}

static bool waits_for_refit(enum request_kind kind)
{
    return kind == REQUEST_EXTEND || kind == REQUEST_PAUSE || kind == REQUEST_SAVE ||
           kind == REQUEST_SUSPEND;
}

/* All other requests wait for its end, and then find the sandbox stopped. */
static bool is_for_inspection(const struct request *request)
{
    return is_for_any(request->kind) || (request->kind == REQUEST_EXEC && request->command->tool);
}

enum call_outcome requests_serve(struct call *call, struct error *err)
{
    struct sandbox *sandbox = call->sandbox;
    enum request_kind kind = call->request.kind;

    if (!sandbox->name && kind != REQUEST_LAUNCH)
        return error_usage(err, "agentvm-kvm starts this program itself");
    if (sandbox->is_inspected && !is_for_inspection(&call->request))
        return CALL_POSTPONED;
    if (sandbox->spare.is_waiting && !is_for_any(kind) && kind != REQUEST_CLAIM)
        return error_of(err, ERROR_WRONG_STATE,
                        "the sandbox %s is a spare: only a run with --spare can use it",
                        sandbox->name);
    if (sandbox->refit.step && waits_for_refit(kind))
        return CALL_POSTPONED;
    if (handlers[kind].states & 1U << sandbox->state)
        return handlers[kind].handle(call, err);
    if (sandbox->state == SANDBOX_SUSPENDED)
        launch_wake(sandbox);
    if (PASSING & 1U << sandbox->state)
        return CALL_POSTPONED;
    return error_of(err, ERROR_WRONG_STATE, "the sandbox %s is %s%s", sandbox->name,
                    sandbox_state_names[sandbox->state],
                    sandbox->state == SANDBOX_PAUSED ? ": `agentvm-kvm resume` lets it go on" : "");
}
