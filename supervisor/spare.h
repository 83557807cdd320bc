/*
 * A spare is a throwaway whose start has stopped half way: its guest has its root and its shares,
 * but there is no network yet, no start-up command has run, and nobody owns it. launch_claim does
 * the other half, with the claimer's settings and environment.
 */
#pragma once

#include "base/events.h"
#include "spec/offers.h"
#include "supervisor/commands.h"
#include "wire/requests.h"

struct sandbox;

struct spare {
    bool is_waiting, is_rehearsing, has_rehearsed;
    struct command_waiter rehearsal;
    const struct offer *offer;
    struct event_timer expiry;
    int net_channel;   /* the supervisor's end, which the claim's network takes */
    struct pool claim; /* of that request, whose settings and environment stay in use */
};

/* Lets claimers find it, and ends it if none has come in time. */
int spare_offer(struct sandbox *sandbox, const struct spare_order *order, struct error *err);
/* Has init fork and execute itself, so that the claimer's command finds its pages mapped. */
void spare_rehearse(struct sandbox *sandbox);
/* It is claimed, or ends. */
void spare_withdraw(struct sandbox *sandbox);
/* Fails unless a start with `record` would make the same machine and shares at this moment. */
int spare_check(struct sandbox *sandbox, const struct record *record, struct error *err);
