#include "supervisor/refit.h"

#include "supervisor/launch.h"
#include "supervisor/sandbox.h"

#define PATIENCE_S 30 /* for each step */

static void begin_step(struct refit *refit, int step)
{
    refit->step = step;
    events_start_timer(&refit->patience, UINT64_C(1000) * PATIENCE_S);
}

/* What the guest could not mount would stop its next start. */
static void forget_arrivals(struct sandbox *sandbox)
{
    AUTO_POOL struct pool pool = {0};
    struct options removed = {0};
    struct error err;

    for (unsigned i = 0; i < shares_count(sandbox->shares); i++) {
        const struct share *share = shares_get(sandbox->shares, i);

        FOR_EACH (mount, sandbox->spec->mounts)
            if (share->stage == SHARE_ARRIVES && !strcmp(mount->guest, share->guest))
                APPEND(&pool, &removed.spec.mounts, mount);
    }
    if (sandbox_change(sandbox,
                       record_change(&pool, sandbox->record, &(struct change){.removed = &removed},
                                     true, &err),
                       &err) < 0)
        log_line("%s", err.text);
}

static void finish(struct refit *refit)
{
    refit->step = REFIT_NONE;
    events_stop_timer(&refit->patience);
    if (!refit->client)
        return;
    if (*refit->failure.text)
        client_send_error(refit->client, &refit->failure);
    client_finish(TAKE(refit->client), *refit->failure.text ? NULL : &(struct reply){0});
}

static void advance(struct sandbox *sandbox, bool has_failed)
{
    struct refit *refit = &sandbox->refit;

    if (refit->step == REFIT_SERVER_ADDS) {
        begin_step(refit, REFIT_GUEST_MOUNTS);
        guest_refit(sandbox);
    } else if (refit->step == REFIT_GUEST_MOUNTS) {
        if (has_failed)
            forget_arrivals(sandbox);
        shares_end_change(sandbox->shares, !has_failed);
        begin_step(refit, REFIT_SERVER_DROPS);
        shares_ring(sandbox->shares);
    } else {
        finish(refit);
    }
}

void refit_hear_server(struct sandbox *sandbox)
{
    int step = sandbox->refit.step;

    if ((step == REFIT_SERVER_ADDS || step == REFIT_SERVER_DROPS) &&
        !shares_have_news(sandbox->shares))
        advance(sandbox, false);
}

void refit_hear_guest(struct sandbox *sandbox, const struct link_frame *frame)
{
    if (sandbox->refit.step != REFIT_GUEST_MOUNTS)
        return;
    if (frame->header.length)
        error_set(&sandbox->refit.failure, "in the guest: %.*s", (int)frame->header.length,
                  frame->payload);
    advance(sandbox, frame->header.length);
}

static void overdue(struct event_timer *timer)
{
    struct sandbox *sandbox = container_of(timer, struct sandbox, refit.patience);

    error_set(&sandbox->refit.failure, "the change is stored, but the %s has not answered in %d s",
              sandbox->refit.step == REFIT_GUEST_MOUNTS ? "guest" : "file server", PATIENCE_S);
    advance(sandbox, false);
}

static void client_left(struct client_session *session)
{
    container_of(session, struct refit, session)->client = NULL;
}

/* Either all of it is in force afterwards, or none. */
static int put_in_force(struct call *call, struct record record, const struct spec *spec,
                        struct error *err)
{
    struct sandbox *sandbox = call->sandbox;
    struct secret_store *secrets = &sandbox->network->broker.secrets, next = {0};
    const struct record *before = sandbox->record;
    int result = secrets_prepare(&next, secrets, spec, call->request.environment, err)
                     ?: shares_begin_change(sandbox->shares, spec->mounts, err);

    record.placeholders = next.placeholders;
    if (result == 0)
        result = sandbox_change(sandbox, &record, err);
    if (sandbox->record == before) {
        shares_cancel_change(sandbox->shares);
        secrets_discard(&next);
        return -1;
    }
    secrets_replace(secrets, &next);
    if (result < 0) /* it could not be stored */
        sandbox->refit.failure = *err;
    return 0;
}

enum call_outcome refit_extend(struct call *call, struct error *err)
{
    struct sandbox *sandbox = call->sandbox;
    struct pool *pool = &call->pool;
    const struct record *record =
        record_change(pool, sandbox->record, call->request.change, true, err);

    if (!record ||
        (!record_find_refit(pool, sandbox->record, record) && !call->request.environment.count))
        return sandbox_change(sandbox, record, err);
    if (sandbox->first_spec->container)
        return error_of(err, ERROR_REFUSED,
                        "a container's mounts, secrets and ports cannot change");
    if (sandbox->state == SANDBOX_SUSPENDED)
        launch_wake(sandbox);
    if (sandbox->state == SANDBOX_STARTING || sandbox->state == SANDBOX_SAVING)
        return CALL_POSTPONED;
    if (sandbox->state != SANDBOX_RUNNING)
        return error_of(err, ERROR_WRONG_STATE,
                        "the sandbox %s is %s, and must run for this change", sandbox->name,
                        sandbox_state_names[sandbox->state]);

    sandbox->refit = (struct refit){.session.closed = client_left, .patience.expired = overdue};
    if (put_in_force(call, *record, record_spec(pool, record), err) < 0)
        return CALL_FAILED;
    sandbox->refit.client = call->client;
    client_hold(call->client, &sandbox->refit.session);
    begin_step(&sandbox->refit, REFIT_SERVER_ADDS);
    shares_ring(sandbox->shares);
    return CALL_HELD;
}
