/* The supervisor's side of the network: it judges, resolves, dials and forwards. */
#pragma once

#include <jansson.h>

#include "base/error.h"

struct network;
struct sandbox;

/*
 * Before boot: reads the spec's rules and binds the forwarded ports. Takes over `channel`, the
 * supervisor's end of proto/net.h. The sandbox's image is open by then.
 */
struct network *network_open(struct sandbox *sandbox, int channel, struct error *err);
/* Lets go of the channel. `wanted` is called when a client comes to a forwarded port. */
void network_detach(void (*wanted)(void));
/* Takes over the channel of a new device. Rules, learned names and ports are as they were. */
void network_attach(int channel);
/* Open connections, in either direction. */
unsigned network_flows(void);

/* What init needs to know: it becomes "network" in init's configuration. */
json_t *network_configuration(const struct network *network);
/* A new array of the variables that every command gets. */
json_t *network_environment(const struct network *network);
/* The guest is configured: forwards may accept. */
void network_begin(struct network *network);
/* Becomes "network" in the answer to a status request. */
json_t *network_status(const struct network *network);
/* Frees the ports and completes the audit log. */
void network_close(struct network *network);
