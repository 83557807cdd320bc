/* The supervisor's side of the network: it judges, resolves, dials and forwards. */
#pragma once

#include "supervisor/net/forwards.h"
#include "supervisor/net/host_ports.h"
#include "supervisor/net/ssh_agent.h"
#include "supervisor/net/watch.h"

struct sandbox;

struct network {
    struct sandbox *sandbox;
    struct broker broker;
    struct crossings crossings;
    struct listeners listeners;
    struct listeners mirrors; /* of a container's servers */
    struct host_ports host_ports;
    struct ssh_agent ssh_agent;
    struct watcher watcher;
};

/* Reads the sandbox's rules and secrets, and binds its ports. `record` gets the placeholders. */
struct network *network_open(struct sandbox *sandbox, struct record *record, struct error *err);
/* Takes over the supervisor's end of proto/net.h. Rules, learned names and ports are as they were.
 */
void network_attach(struct network *network, int channel);
/* Lets go of the channel. A client that comes to a forwarded port then wakes the sandbox. */
void network_detach(struct network *network);
/* The guest is configured: forwards may accept. */
void network_begin(struct network *network);
/* Frees the ports and completes the audit log. */
void network_close(struct network *network);
/* Listens where a container's programs do. `servers` is the payload of LINK_SERVERS. */
void network_mirror(struct network *network, const char *servers, size_t size);

/* Puts other settings in force, for open connections too; or changes nothing. It keeps `spec`. */
int network_change(struct network *network, const struct spec *spec, bool off, struct error *err);

/* Open connections, in either direction. */
unsigned network_flows(const struct network *network);
/* `network` may be NULL, as in a spare. */
const struct denial_log *network_denials(const struct network *network);
const struct traffic *network_traffic(struct network *network, struct pool *pool);
/* What init needs to know: it becomes "network" in init's configuration. A spare has none
 * yet, so `network` may be NULL. */
json_t *network_configuration(struct network *network, const struct spec *spec);
/* The variables that every command gets. */
struct texts network_environment(const struct network *network, struct pool *pool);
