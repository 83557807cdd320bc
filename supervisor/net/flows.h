/* The guest's outbound connections, from the first packet to the line in the audit log. */
#pragma once

#include <sys/resource.h>

#include "proto/net.h"
#include "supervisor/net/names.h"

enum flows_ruling {
    FLOWS_DENY,
    FLOWS_WAIT, /* until the next flows_judge_again */
    FLOWS_EXCUSE,
};

struct broker;

struct flows {
    /* Optional. Consulted before a connection is denied for want of a rule. */
    enum flows_ruling (*appeal)(struct broker *broker, const struct remote *remote,
                                struct verdict verdict);
    struct flow *slots[NET_FLOWS_MAX];
    LIST_HEAD(, flow) all;
    unsigned count;
    rlim_t descriptor_limit; /* 0 until the first flow */
};

/* These take NET_OPEN, NET_NAME, NET_KEEP_ALIVE and NET_CLOSE. Only the name's NUL is checked. */
void flows_open(struct broker *broker, const struct net_report *report);
void flows_named(struct broker *broker, const struct net_report *report);
void flows_keep_alive(struct broker *broker, const struct net_report *report);
void flows_close(struct broker *broker, const struct net_report *report);

/* After a change of policy: drops what is now denied, and lets through what waited for it. */
void flows_judge_again(struct broker *broker);
/* The sandbox is ending. */
void flows_close_all(struct broker *broker);
