/* The guest's outbound connections, from the first packet to the line in the audit log. */
#pragma once

#include <jansson.h>

#include "proto/net.h"
#include "sandbox/net/judge.h"

enum flows_ruling {
    FLOWS_DENY,
    FLOWS_WAIT, /* until the next flows_judge_again */
    FLOWS_EXCUSE,
};

/* Optional. Consulted before a connection is denied for want of a rule. */
extern enum flows_ruling (*flows_appeal)(const struct remote *remote, struct verdict verdict);

/* These take NET_OPEN, NET_NAME and NET_CLOSE. The name has a NUL; nothing else is checked. */
void flows_open(const struct net_report *report);
void flows_named(const struct net_report *report);
void flows_close(const struct net_report *report);

/* After a change of policy: drops what is now denied, and lets through what waited for it. */
void flows_judge_again(void);
unsigned flows_count(void);
/* The sandbox is ending. */
void flows_close_all(void);
