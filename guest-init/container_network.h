/*
 * Makes the guest look like the container's network namespace. It has the container's addresses
 * beside its own, and a client from outside appears with its real address.
 */
#pragma once

#include "proto/container.h"
#include "proto/link.h"
#include "proto/relay.h"

int container_network_connect(struct link *link, const struct container_network *network,
                              bool is_alone, struct error *err);

/* The address at which a visitor finds the server. One on all addresses replies from that of 0. */
uint32_t container_network_destination(uint32_t asked);
/* Gives a new socket that client's address, and has the server's replies come back to it. */
int container_network_disguise(int socket, uint32_t client, bool datagrams);
/* Before a socket for datagrams that was disguised is closed. */
void container_network_unmask(int socket);
