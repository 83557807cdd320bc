#include "supervisor/guest.h"

#include <inttypes.h>
#include <sys/random.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/limits.h"
#include "guard/identity.h"
#include "proto/json.h"
#include "proto/vsock.h"
#include "supervisor/command_plan.h"
#include "supervisor/sandbox.h"

#define BOOT_PATIENCE_S 180 /* for a software processor on a busy host */

static json_t *describe_shares(const struct sandbox *sandbox)
{
    json_t *list = json_array();

    for (unsigned i = 0; i < shares_count(sandbox->shares); i++) {
        const struct share *share = shares_get(sandbox->shares, i);

        if (share->stage == SHARE_GONE)
            continue;
        json_array_append_new(
            list,
            json_pack("{ss sI sb sI sb sb}", "guest", share->guest, "label",
                      (json_int_t)share->label, "read-only",
                      share->read_only && !share->is_reviewed, "reviewed-since",
                      (json_int_t)(share->is_reviewed ? sandbox->record->created_ns : 0), "arrives",
                      share->stage == SHARE_ARRIVES, "leaves", share->stage == SHARE_LEAVES));
    }
    return list;
}

static json_t *describe_shadows(const struct shares *shares)
{
    AUTO_POOL struct pool pool = {0};
    struct texts names = shares_shadow_names(shares, &pool);
    struct texts paths = shares_first_shadows(shares, &pool);

    return json_pack("{soso}", "names", shape_write_list(&shape_text, &names), "paths",
                     shape_write_list(&shape_text, &paths));
}

/* It lasts as long as the sandbox, and a fork has another. */
static json_t *machine_id_of(const struct sandbox *sandbox)
{
    uint64_t created = sandbox->record->created_ns;
    uint64_t first = hash_bytes(HASH_START, &created, sizeof(created));

    return json_sprintf("%016" PRIx64 "%016" PRIx64, first,
                        hash_bytes(first, sandbox->name, strlen(sandbox->name)));
}

static void send_configuration(struct sandbox *sandbox)
{
    const struct spec *spec = sandbox->spec;
    json_int_t seed[4];

    if (getrandom(seed, sizeof(seed), 0) != sizeof(seed))
        abort();

    json_auto_t *configuration = json_pack(
        "{ss sb sI s[IIII] ss* so ss* so so}", "name", sandbox->name, "kept", sandbox->kept,
        "clock", (json_int_t)clock_wall_ns(), "seed", seed[0], seed[1], seed[2], seed[3], "user",
        command_plan_user(sandbox), "shares", describe_shares(sandbox), "alias",
        shares_alias(sandbox->shares), "shadows", describe_shadows(sandbox->shares), "network",
        network_configuration(sandbox->network, sandbox->spec));
    if (spec->workspace && !spec->no_git_identity && !sandbox->is_inspected) {
        AUTO_POOL struct pool pool = {0};

        free(sandbox->guest.git_identity);
        sandbox->guest.git_identity = must_format("%s", identity_for_guest(&pool, spec->workspace));
        json_object_set_new(configuration, "git-identity",
                            json_string(sandbox->guest.git_identity));
    }
    if (sandbox->first_spec->container)
        json_object_set_new(configuration, "container",
                            shape_write(&container_shape, sandbox->first_spec->container));
    json_object_set_new(configuration, "machine-id", machine_id_of(sandbox));
    if (spec->systemd)
        json_object_set_new(configuration, "systemd", json_true());

    AUTO_FREE char *text = json_to_text(configuration, JSON_COMPACT);
    link_send(&sandbox->guest.link,
              (struct link_header){.kind = LINK_CONFIGURE, .length = strlen(text)}, text);
}

void guest_refit(struct sandbox *sandbox)
{
    json_auto_t *change = json_pack("{ss* so so}", "user", command_plan_user(sandbox), "shares",
                                    describe_shares(sandbox), "network",
                                    network_configuration(sandbox->network, sandbox->spec));
    AUTO_FREE char *text = json_to_text(change, JSON_COMPACT);

    link_send(&sandbox->guest.link,
              (struct link_header){.kind = LINK_REFIT, .length = strlen(text)}, text);
}

/* Init connects before anything else can run. While its link lasts, no other is taken. */
static void init_connected(struct vsock_listener *listener, int socket)
{
    struct sandbox *sandbox = container_of(listener, struct sandbox, guest.listener);

    if (sandbox->guest.link.is_open) {
        close(socket);
        return;
    }
    sandbox->phases.init = clock_ns();
    link_open(&sandbox->guest.link, socket);
    sandbox->guest.awaits_ready = true;
    send_configuration(sandbox);
}

static void became_ready(struct sandbox *sandbox)
{
    struct guest *guest = &sandbox->guest;

    events_stop_timer(&guest->patience);
    if (guest->awaits_ready) {
        bool is_from_start_snapshot =
            machine_status(sandbox->machine)->restored && !sandbox->is_resumed;

        guest_clock_follow(&guest->clock, &guest->link, is_from_start_snapshot);
    }
    guest->awaits_ready = false;
    if (!guest->configured) {
        guest->configured = true;
        sandbox_configured(sandbox);
    }
}

static void frame_came(struct link *link, const struct link_frame *frame)
{
    struct sandbox *sandbox = container_of(link, struct sandbox, guest.link);
    const struct link_header *header = &frame->header;
    struct error err;
    uint64_t job;

    if (header->kind == LINK_LOG) {
        startup_log(sandbox, frame->payload, header->length);
    } else if (header->handle) {
        commands_receive(sandbox, frame);
    } else if (header->kind == LINK_CLOCK) {
        guest_clock_receive(&sandbox->guest.clock, frame);
    } else if (header->kind == LINK_READY) {
        became_ready(sandbox);
    } else if (header->kind == LINK_REFIT) {
        refit_hear_guest(sandbox, frame);
    } else if (header->kind == LINK_JOBS) {
        idle_hear_of_jobs(sandbox, header->detail);
    } else if (header->kind == LINK_JOB_ENDED && link_payload(frame, &job, sizeof(job))) {
        jobs_end(sandbox, job, commands_exit_status(header->detail));
    } else if (header->kind == LINK_SERVERS && sandbox->first_spec->container) {
        network_mirror(sandbox->network, frame->payload, header->length);
    } else if (header->kind == LINK_HALTED && sandbox->state == SANDBOX_STOPPING) {
        sandbox_end(sandbox);
    } else if (header->kind == LINK_FAILED) {
        error_set(&err, "the guest cannot start: %.*s", (int)header->length, frame->payload);
        limits_blame(&err, true); /* a ring that gets no worker thread is a failing disk */
        sandbox_fail(sandbox, &err);
    }
}

/* If the machine has died, it has the better reason, and gives it well within this time. */
static void link_lost(struct link *link)
{
    struct guest *guest = container_of(link, struct guest, link);

    guest_clock_forget(&guest->clock);
    events_start_timer(&guest->patience, 1000);
}

static void patience_ended(struct event_timer *timer)
{
    struct sandbox *sandbox = container_of(timer, struct sandbox, guest.patience);
    struct error err;

    if (sandbox->guest.configured)
        error_set(&err, "the guest's init broke its link to the host");
    else
        error_set(&err, "the guest did not start: does its kernel have virtio-mmio and vsock?");
    limits_blame(&err, true);
    sandbox_fail(sandbox, &err);
}

void guest_configure_again(struct sandbox *sandbox)
{
    if (sandbox->guest.link.is_open)
        send_configuration(sandbox);
}

void guest_forget(struct sandbox *sandbox)
{
    struct guest *guest = &sandbox->guest;

    link_close(&guest->link);
    guest_clock_forget(&guest->clock);
    events_stop_timer(&guest->patience);
    guest->configured = false;
}

void guest_expect(struct sandbox *sandbox)
{
    struct guest *guest = &sandbox->guest;

    guest->patience.expired = patience_ended;
    events_start_timer(&guest->patience, UINT64_C(1000) * BOOT_PATIENCE_S);
    if (guest->listener.accepted)
        return;
    guest->link =
        (struct link){.received = frame_came, .lost = link_lost, .frame_max = LINK_DATA_MAX};
    guest->listener = (struct vsock_listener){.port = VSOCK_PORT_LINK, .accepted = init_connected};
    vsock_listen(&sandbox->vsock, &guest->listener);
}
