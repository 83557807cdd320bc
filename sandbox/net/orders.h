/* The supervisor's end of the network device's channel. */
#pragma once

#include "base/util.h"
#include "proto/net.h"

/* `reported` gets each report as it came: nothing in it has been checked. */
void orders_open(int fd, void (*reported)(const struct net_report *report));
/* Never waits. `socket`, unless it is -1, goes with the order and remains the caller's. */
void orders_send(const struct net_order *order, int socket, const void *payload, size_t size);
/* Handles the reports that have come already. */
void orders_drain(void);
/* Until the next orders_open, orders are dropped. */
void orders_close(void);
