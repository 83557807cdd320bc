#include "wire/reports.h"

#include "spec/state.h"

const char *const sandbox_state_names[] = {"starting",  "running",  "paused", "saving",
                                           "suspended", "stopping", "spare",  "stopped",
                                           "stuck",     "damaged",  "absent", NULL};
const char *const notice_topic_names[] = {"guard",  "hidden",  "share", "disk-full", "emulation",
                                          "memory", "network", "undo",  "held"};
static const char *const job_states[] = {"running", "exited", "lost", NULL};

static const struct shape state_shape = SHAPE_OF_WORDS(sandbox_state_names);
static const struct shape job_state_shape = SHAPE_OF_WORDS(job_states);

/* clang-format off */
#define PHASE(name) MEMBER(phases, name, #name, MEMBER_SPARSE)
const struct shape phases_shape = SHAPE(phases,
    PHASE(supervisor), PHASE(image), PHASE(disk), PHASE(spawned), PHASE(built), PHASE(entered),
    PHASE(init), PHASE(configured), PHASE(restored));

const struct shape denial_shape = SHAPE(denial,
    MEMBER(denial, name, "name", MEMBER_REQUIRED),
    MEMBER(denial, port, "port", MEMBER_NULLABLE),
    MEMBER(denial, protocol, "protocol", MEMBER_REQUIRED),
    MEMBER(denial, direction, "direction", MEMBER_REQUIRED),
    MEMBER(denial, reason, "reason", 0),
    MEMBER(denial, detail, "detail", MEMBER_REQUIRED),
    MEMBER(denial, rule, "rule", 0),
    MEMBER(denial, allow, "allow", 0),
    MEMBER(denial, count, "count", MEMBER_SPARSE),
    MEMBER(denial, serial, "serial", MEMBER_SPARSE));

const struct shape port_shape = SHAPE(port,
    MEMBER(port, bind, "bind", 0),
    MEMBER(port, host_port, "host-port", 0),
    MEMBER(port, guest_address, "guest-address", 0),
    MEMBER(port, guest_port, "guest-port", 0),
    MEMBER(port, protocol, "protocol", 0),
    MEMBER(port, picked, "picked", 0));

static const struct shape listed_rule_shape = SHAPE(listed_rule,
    MEMBER(listed_rule, action, "action", 0),
    MEMBER(listed_rule, rule, "rule", 0),
    MEMBER(listed_rule, from, "from", 0));

const struct shape firewall_shape = SHAPE(firewall,
    MEMBER_AS(firewall, mode, "mode", net_mode_shape, 0),
    MEMBER(firewall, on, "on", 0),
    MEMBER_AS(firewall, rules, "rules", listed_rule_shape, MEMBER_LIST),
    MEMBER(firewall, rate_limit, "rate-limit", 0));

static const struct shape traffic_shape = SHAPE(traffic,
    MEMBER(traffic, on, "on", 0),
    MEMBER(traffic, flows, "flows", 0),
    MEMBER(traffic, denials, "denials", 0),
    MEMBER(traffic, malformed, "malformed", 0),
    MEMBER(traffic, over_limit, "over-limit", 0),
    MEMBER_AS(traffic, forwards, "forwards", port_shape, MEMBER_LIST),
    MEMBER(traffic, audit_log, "audit-log", 0));

static const struct shape job_end_shape = SHAPE(job_end,
    MEMBER(job_end, time, "time", 0),
    MEMBER(job_end, status, "status", 0));

const struct shape job_shape = SHAPE(job,
    MEMBER(job, id, "id", 0),
    MEMBER(job, command, "command", MEMBER_REQUIRED),
    MEMBER(job, is_main, "main", 0),
    MEMBER(job, started, "started", 0),
    MEMBER_AS(job, state, "state", job_state_shape, 0),
    MEMBER_AS(job, end, "exit", job_end_shape, 0));

static const struct shape vitals_shape = SHAPE(vitals,
    MEMBER(vitals, pid, "pid", 0),
    MEMBER(vitals, started, "started", 0),
    MEMBER_AS(vitals, accel, "accel", accel_shape, 0),
    MEMBER(vitals, commands, "commands", 0),
    MEMBER_AS(vitals, network, "network", traffic_shape, MEMBER_SPARSE));

const struct shape status_shape = SHAPE(status,
    MEMBER_AS(status, state, "state", state_shape, 0),
    MEMBER(status, reason, "reason", MEMBER_SPARSE),
    MEMBER_AS(status, vitals, NULL, vitals_shape, MEMBER_INLINE),
    MEMBER_AS(status, jobs, "jobs", job_shape, MEMBER_LIST | MEMBER_SPARSE));

const struct shape outcome_shape = SHAPE(outcome,
    MEMBER(outcome, status, "status", 0),
    MEMBER(outcome, timed_out, "timed-out", MEMBER_SPARSE),
    MEMBER(outcome, detached, "detached", MEMBER_SPARSE),
    MEMBER(outcome, out_of_memory, "out-of-memory", MEMBER_SPARSE),
    MEMBER_AS(outcome, denials, "denials", denial_shape, MEMBER_LIST | MEMBER_SPARSE));

const struct shape event_shape = SHAPE(event,
    MEMBER(event, event, "event", 0),
    MEMBER(event, state, "state", MEMBER_SPARSE),
    MEMBER(event, reason, "reason", MEMBER_SPARSE),
    MEMBER(event, topic, "topic", MEMBER_SPARSE),
    MEMBER(event, notice, "text", MEMBER_SPARSE),
    MEMBER_AS(event, denial, NULL, denial_shape, MEMBER_INLINE),
    MEMBER_AS(event, job, NULL, job_shape, MEMBER_INLINE));

static const struct shape jobs_file_shape = SHAPE(status,
    MEMBER_AS(status, jobs, "jobs", job_shape, MEMBER_LIST));
/* clang-format on */

struct jobs jobs_load(struct pool *pool, int dir, bool has_guest)
{
    struct status *stored = shape_load(&jobs_file_shape, dir, STATE_JOBS, pool, &(struct error){0});

    if (!stored)
        return (struct jobs){0};
    FOR_EACH (job, stored->jobs)
        if (job->state == JOB_RUNNING && !has_guest)
            ((struct job *)job)->state = JOB_LOST;
    return stored->jobs;
}

int jobs_store(struct jobs jobs, int dir, struct error *err)
{
    AUTO_POOL struct pool pool = {0};
    const char *text = shape_print(&jobs_file_shape, &(struct status){.jobs = jobs}, 0, &pool);

    return state_write_volatile(dir, STATE_JOBS, text, err);
}

const char *denials_remedy(struct denials denials)
{
    return denials.count ? denials.items[denials.count - 1]->allow : NULL;
}
