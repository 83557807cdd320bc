#include "sandbox/requests.h"

#include <string.h>
#include <unistd.h>

#include "proto/message.h"
#include "proto/record.h"
#include "sandbox/announce.h"
#include "sandbox/commands.h"
#include "sandbox/launch.h"
#include "sandbox/machine.h"
#include "sandbox/net/requests.h"
#include "sandbox/network.h"
#include "sandbox/sandbox.h"
#include "sandbox/saving.h"
#include "sandbox/startup.h"

#define IN(state) (1U << SANDBOX_##state)
#define ALWAYS (~0U)
#define PASSING (IN(STARTING) | IN(SAVING) | IN(SUSPENDED)) /* a request waits these out */
#define AWAKE (~(IN(SAVING) | IN(SUSPENDED)))

static json_t *status(struct request *request, struct error *err)
{
    const struct sandbox *sandbox = request->sandbox;
    bool emulated = sandbox->machine && machine_status(sandbox->machine)->emulated;

    (void)err;
    return json_pack("{ss ss* si sI ss sI so*}", "state", sandbox_state_name(sandbox), "reason",
                     sandbox->pause_reason, "pid", getpid(), "started",
                     (json_int_t)sandbox->started, "accel", emulated ? "emulate" : "kvm",
                     "commands", (json_int_t)commands_count(), "network",
                     network_status(sandbox->network));
}

static json_t *pause_guest(struct request *request, struct error *err)
{
    return sandbox_pause(request->sandbox, NULL, err) < 0 ? NULL : json_object();
}

static json_t *resume_guest(struct request *request, struct error *err)
{
    return sandbox_resume(request->sandbox, err) < 0 ? NULL : json_object();
}

/* These two have no answer: the connection closes when the sandbox has ended. */
static json_t *stop(struct request *request, struct error *err)
{
    struct sandbox *sandbox = request->sandbox;

    (void)err;
    /* The processes of a suspended guest get their TERM too. */
    if (sandbox->state == SANDBOX_SUSPENDED)
        launch_wake(sandbox);
    if (sandbox->state == SANDBOX_STARTING && record_has_memory(sandbox->dir))
        return REQUEST_LATER;
    sandbox_stop(sandbox);
    return REQUEST_PENDING;
}

static json_t *kill_guest(struct request *request, struct error *err)
{
    error_set(err, "the sandbox was destroyed, or restored from a snapshot");
    sandbox_fail(request->sandbox, err);
}

static const struct {
    const char *name;
    request_handler *handle;
    unsigned states;
} requests[] = {
    {"status", status, ALWAYS},
    {"wait", startup_wait, AWAKE},
    {"events", announce_subscribe, ALWAYS},
    {"exec", commands_exec, IN(RUNNING)},
    {"attach", commands_attach, IN(RUNNING)},
    {"pause", pause_guest, IN(RUNNING) | IN(PAUSED)},
    {"resume", resume_guest, ~PASSING},
    {"save", saving_save, IN(RUNNING)},
    {"suspend", saving_suspend, IN(RUNNING) | IN(SUSPENDED)},
    {"stop", stop, ALWAYS},
    {"kill", kill_guest, ALWAYS},
    {"extend", net_extend, ALWAYS},
    {"net-list", net_list, ALWAYS},
    {"net-add", net_add, ALWAYS},
    {"net-remove", net_remove, ALWAYS},
    {"net-switch", net_switch, ALWAYS},
    {"net-limit", net_limit, ALWAYS},
    {"net-denials", net_denials, ALWAYS},
    {"net-watch", net_watch, ALWAYS},
    {"forward-list", forward_list, ALWAYS},
    {"forward-add", forward_add, ALWAYS},
    {"forward-remove", forward_remove, ALWAYS},
};

json_t *requests_serve(struct request *request, struct error *err)
{
    const struct sandbox *sandbox = request->sandbox;
    const char *name = json_get_text(request->arguments, "request");
    json_int_t version = json_get_number(request->arguments, "version");

    if (version != MESSAGE_VERSION) {
        error_set(err, "this sandbox speaks version %d of the control protocol, not %lld",
                  MESSAGE_VERSION, version);
        return NULL;
    }
    if (!sandbox->record)
        return launch(request, err);
    for (size_t i = 0; name && i < ARRAY_SIZE(requests); i++) {
        if (strcmp(requests[i].name, name) != 0)
            continue;
        if (requests[i].states & 1U << sandbox->state)
            return requests[i].handle(request, err);
        if (sandbox->state == SANDBOX_SUSPENDED)
            launch_wake(request->sandbox);
        if (PASSING & 1U << sandbox->state)
            return REQUEST_LATER;
        error_set(err, "the sandbox %s is %s%s", sandbox->name, sandbox_state_name(sandbox),
                  sandbox->state == SANDBOX_PAUSED ? ": `agentvm-kvm resume` lets it go on" : "");
        return NULL;
    }
    error_set(err, "there is no request '%.100s'", name ? name : "");
    return NULL;
}
