/*
 * `mcp`: the Model Context Protocol, as JSON-RPC with one message on each line of the standard
 * streams. Each call of a tool has a thread, so that pings and cancellations are heard meanwhile.
 *
 * Up to revision 2025-11-25 a client opens with `initialize`. From 2026-07-28 there is no opening:
 * each request names its revision in `_meta`. Neither needs any state here.
 */
#include <poll.h>
#include <pthread.h>

#include "base/text.h"
#include "cli/cli.h"
#include "cli/commands.h"
#include "cli/mcp/commands.h"
#include "cli/mcp/input.h"
#include "cli/mcp/tools.h"
#include "core/plan.h"
#include "proto/json.h"

#define CALLS_MAX 64 /* at once; each holds a thread and its output */
#define DEFAULT_TIMEOUT_MS (UINT64_C(10) * 60 * 1000)
#define DEFAULT_OUTPUT_MAX (32 * KIB)         /* some 10,000 tokens */
#define DEFAULT_WAIT_MS (UINT64_C(50) * 1000) /* the official clients give a call 60 s */
#define DRAIN_POLL_MS 20

#define META "io.modelcontextprotocol/"
#define STATELESS_REVISION "2026-07-28"

/* Those that open with `initialize`, newest first. */
static const char *const opened_revisions[] = {"2025-11-25", "2025-06-18", "2025-03-26",
                                               "2024-11-05", NULL};

/* JSON-RPC 2.0, 5.1; and MCP's UnsupportedProtocolVersionError. */
enum rpc_error {
    RPC_NOT_JSON = -32700,
    RPC_BAD_REQUEST = -32600,
    RPC_NO_METHOD = -32601,
    RPC_BAD_PARAMETERS = -32602,
    RPC_BUSY = -32000,
    RPC_UNKNOWN_REVISION = -32022,
};

struct call {
    LIST_ENTRY(call) entry;
    struct mcp_job job;
    json_t *message;
    unsigned progress; /* how often that was told */
};

static struct mcp_policy policy;
static pthread_mutex_t calls_lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, call) calls = LIST_HEAD_INITIALIZER(calls);
static _Atomic unsigned call_count;

static json_t *meta_of(const json_t *request)
{
    return json_object_get(json_object_get(request, "params"), "_meta");
}

static const char *revision_of(const json_t *request)
{
    return json_get_text(meta_of(request), META "protocolVersion");
}

static bool is_stateless(const json_t *request)
{
    return text_equals(revision_of(request), STATELESS_REVISION);
}

/* An id or a progress token, if `value` can be one. */
static json_t *as_token(json_t *value)
{
    return json_is_string(value) || json_is_number(value) ? value : NULL;
}

static json_t *server_info(void)
{
    return json_pack("{ss ss}", "name", "agentvm-kvm", "version", AGENTVM_VERSION);
}

/* This and the two that follow take the reference to their last argument. */
static void send_message(json_t *message)
{
    flockfile(stdout);
    json_dumpf(message, stdout, JSON_COMPACT);
    putchar('\n');
    fflush(stdout);
    funlockfile(stdout);
    json_decref(message);
}

static void reply(const json_t *request, const char *key, json_t *value)
{
    send_message(json_pack("{ss sO? so}", "jsonrpc", "2.0", "id",
                           as_token(json_object_get(request, "id")), key, value));
}

static void succeed(const json_t *request, json_t *result)
{
    if (is_stateless(request))
        json_object_update_new(result, json_pack("{ss s{so}}", "resultType", "complete", "_meta",
                                                 META "serverInfo", server_info()));
    reply(request, "result", result);
}

static void refuse(const json_t *request, enum rpc_error code, const char *why)
{
    reply(request, "error", json_pack("{si so}", "code", code, "message", json_from_bytes(why)));
}

static json_t *progress_token(const json_t *request)
{
    return as_token(json_object_get(meta_of(request), "progressToken"));
}

static void tell_progress(struct mcp_job *job, const char *line)
{
    struct call *call = container_of(job, struct call, job);

    if (!job->is_cancelled)
        send_message(json_pack("{ss ss s{sO si ss*}}", "jsonrpc", "2.0", "method",
                               "notifications/progress", "params", "progressToken",
                               progress_token(call->message), "progress", ++call->progress,
                               "message", *line ? line : NULL));
}

static void *run_call(void *argument)
{
    struct call *call = argument;
    json_t *parameters = json_object_get(call->message, "params");
    json_auto_t *result = mcp_tools_call(&call->job, json_get_text(parameters, "name"),
                                         json_object_get(parameters, "arguments"));

    pthread_mutex_lock(&calls_lock);
    LIST_REMOVE(call, entry);
    pthread_mutex_unlock(&calls_lock);
    if (!result)
        refuse(call->message, RPC_BAD_PARAMETERS, "there is no such tool");
    else if (!call->job.is_cancelled) /* one that is gets no answer */
        succeed(call->message, json_incref(result));
    json_decref(call->message);
    free(call);
    call_count--;
    return NULL;
}

static void start_call(json_t *message)
{
    if (call_count >= CALLS_MAX)
        return refuse(message, RPC_BUSY, "too many calls are under way");

    struct call *call = must_alloc(sizeof(*call));
    pthread_t thread;
    *call = (struct call){.job = {.policy = &policy, .lock = PTHREAD_MUTEX_INITIALIZER},
                          .message = json_incref(message)};
    call->job.tell_progress = progress_token(message) ? tell_progress : NULL;
    pthread_mutex_lock(&calls_lock);
    LIST_INSERT_HEAD(&calls, call, entry);
    pthread_mutex_unlock(&calls_lock);
    call_count++;
    if (pthread_create(&thread, NULL, run_call, call) == 0)
        pthread_detach(thread);
    else
        run_call(call);
}

static void cancel_call(const json_t *id)
{
    struct call *call;

    pthread_mutex_lock(&calls_lock);
    LIST_FOREACH (call, &calls, entry)
        if (json_equal(json_object_get(call->message, "id"), id))
            mcp_job_cancel(&call->job);
    pthread_mutex_unlock(&calls_lock);
}

static json_t *all_revisions(void)
{
    json_t *all = json_pack("[s]", STATELESS_REVISION);

    for (const char *const *revision = opened_revisions; *revision; revision++)
        json_array_append_new(all, json_string(*revision));
    return all;
}

/* What `initialize` and `server/discover` both tell. */
static json_t *introduction(void)
{
    json_t *instructions = json_sprintf(
        "The tools act in one virtual machine. The user has chosen which files it shares and which "
        "hosts it reaches. A command may take %g seconds, and output is cut to %zu bytes.",
        (double)policy.timeout_ms / 1000, policy.output_max);

    return json_pack("{s{s{}} so}", "capabilities", "tools", "instructions", instructions);
}

/* A client that asks for any other revision is offered the newest of those that open so. */
static void initialize(const json_t *request)
{
    const char *wanted = json_get_text(json_object_get(request, "params"), "protocolVersion");
    bool is_known = wanted && texts_have(texts_of(opened_revisions), wanted);
    json_t *result = introduction();

    json_object_set_new(result, "protocolVersion",
                        json_string(is_known ? wanted : opened_revisions[0]));
    json_object_set_new(result, "serverInfo", server_info());
    succeed(request, result);
}

/* A cache could outlast this process, and the next may have other limits. */
static void succeed_uncached(const json_t *request, json_t *result)
{
    if (is_stateless(request))
        json_object_update_new(result, json_pack("{si ss}", "ttlMs", 0, "cacheScope", "private"));
    succeed(request, result);
}

static void discover(const json_t *request)
{
    if (!is_stateless(request))
        return refuse(request, RPC_BAD_PARAMETERS,
                      "_meta must have " META "protocolVersion, as " STATELESS_REVISION);

    json_t *result = introduction();
    json_object_set_new(result, "supportedVersions", all_revisions());
    succeed_uncached(request, result);
}

static void serve_request(json_t *request, const char *method)
{
    const char *revision = revision_of(request);
    bool is_opened = !is_stateless(request);

    if (revision && is_opened && !texts_have(texts_of(opened_revisions), revision))
        reply(request, "error",
              json_pack("{si ss s{so ss}}", "code", RPC_UNKNOWN_REVISION, "message",
                        "that revision is not supported", "data", "supported", all_revisions(),
                        "requested", revision));
    else if (!is_opened &&
             !json_is_object(json_object_get(meta_of(request), META "clientCapabilities")))
        refuse(request, RPC_BAD_PARAMETERS, "_meta must have " META "clientCapabilities");
    else if (is_opened && strcmp(method, "initialize") == 0)
        initialize(request);
    else if (is_opened && strcmp(method, "ping") == 0)
        succeed(request, json_object());
    else if (strcmp(method, "server/discover") == 0)
        discover(request);
    else if (strcmp(method, "tools/list") == 0)
        succeed_uncached(request, mcp_tools_list());
    else if (strcmp(method, "tools/call") == 0)
        start_call(request);
    else
        refuse(request, RPC_NO_METHOD, "there is no such method");
}

static void serve(json_t *message)
{
    const char *method = json_get_text(message, "method");

    if (!method) {
        if (!json_object_get(message, "result") && !json_object_get(message, "error"))
            refuse(message, RPC_BAD_REQUEST, "a request is one object, with a method");
    } else if (json_object_get(message, "id")) {
        serve_request(message, method);
    } else if (strcmp(method, "notifications/cancelled") == 0) {
        cancel_call(json_object_get(json_object_get(message, "params"), "requestId"));
    }
}

static void reject(const json_t *outline, bool is_too_long, const char *why)
{
    refuse(outline, is_too_long ? RPC_BAD_REQUEST : RPC_NOT_JSON, why);
}

/* Calls under way are answered, for as long as anyone is there to read. */
static void finish_calls(void)
{
    while (call_count && poll(&(struct pollfd){.fd = STDOUT_FILENO}, 1, DRAIN_POLL_MS) <= 0)
        continue;
}

int cli_mcp(const struct invocation *invocation, struct error *err)
{
    static struct lease lease; /* calls that nobody waits for may outlast this function */
    struct plan plan;

    if (plan_make(invocation->caller, &plan, &invocation->options, false, err) < 0 ||
        plan_launch(invocation->caller, &plan, &lease, err) < 0)
        return -1;

    const struct options *options = plan.effective;
    policy = (struct mcp_policy){.sandbox = lease.name,
                                 .timeout_ms = options->timeout ?: DEFAULT_TIMEOUT_MS,
                                 .output_max = options->max_output ?: DEFAULT_OUTPUT_MAX,
                                 .wait_ms = OPTION_GIVEN(options, max_wait) ? options->max_wait
                                                                            : DEFAULT_WAIT_MS,
                                 .wait_with_progress_ms = options->max_wait};
    mcp_read_input(&(struct mcp_reader){serve, reject});
    finish_calls();
    clearerr(stdout); /* a client that has gone is no failure */
    return plan_release(invocation->caller, &plan, &lease, err);
}
