/* Joins the network's parts to one another, and to the supervisor. */
#include <inttypes.h>
#include <netinet/in.h>

#include "proto/credentials.h"
#include "proto/json.h"
#include "spec/state.h"
#include "supervisor/launch.h"
#include "supervisor/net/known_hosts.h"

static void wake_guest(struct listeners *listeners)
{
    launch_wake(container_of(listeners, struct network, listeners)->sandbox);
}

static void open_host_ports(struct network *network, const struct spec *spec)
{
    if (spec->host_ports.count && !network->host_ports.crossings)
        host_ports_listen(&network->host_ports, &network->crossings, &network->sandbox->vsock);
}

struct network *network_open(struct sandbox *sandbox, struct record *record, struct error *err)
{
    struct network *network = pool_alloc(&sandbox->pool, sizeof(*network));
    struct broker *broker = &network->broker;
    const struct spec *spec = sandbox->spec;

    network->sandbox = sandbox;
    broker->policy.presets.image_sources = image_apt_sources;
    broker->secrets.placeholders = record->placeholders;
    if (broker_open(broker, spec, sandbox->dir, err) < 0 ||
        (spec->ssh_agent && ssh_agent_open(&network->ssh_agent, &sandbox->vsock, err) < 0))
        return NULL;
    broker->policy.is_off = record->network_off;
    record->placeholders = broker->secrets.placeholders;
    crossings_init(&network->crossings, broker);
    forwards_init(&network->listeners, &network->crossings, &sandbox->vsock);
    forwards_init(&network->mirrors, &network->crossings, &sandbox->vsock);
    network->mirrors.are_mirrors = network->mirrors.begun = true;
    if (forwards_add_missing(&network->listeners, spec->forwards, err) < 0)
        return NULL;
    crossings_set_rate(&network->crossings, spec->rate_limit);
    open_host_ports(network, spec);
    return network;
}

void network_attach(struct network *network, int channel)
{
    forwards_hold(&network->listeners, NULL);
    broker_attach(&network->broker, channel);
}

void network_detach(struct network *network)
{
    crossings_end_all(&network->crossings, NULL, "sandbox-stopped");
    forwards_hold(&network->listeners, wake_guest);
    broker_detach(&network->broker);
}

void network_begin(struct network *network)
{
    AUTO_POOL struct pool pool = {0};
    struct ports ports = forwards_describe(&network->listeners, &pool);

    forwards_begin(&network->listeners);
    FOR_EACH (port, ports)
        if (port->picked)
            announce_notice(network->sandbox, NOTICE_NETWORK,
                            "%s:%" PRIu64 "/%s leads to the guest's port %" PRIu64, port->bind,
                            port->host_port, port->protocol, port->guest_port);
    if (network->broker.policy.is_off && !network->sandbox->is_inspected)
        announce_notice(network->sandbox, NOTICE_NETWORK,
                        "the network is switched off; `agentvm-kvm net on` switches it on");
}

void network_close(struct network *network)
{
    crossings_end_all(&network->crossings, NULL, "sandbox-stopped");
    forwards_keep_only(&network->listeners, (struct forwards){0});
    forwards_keep_only(&network->mirrors, (struct forwards){0});
    broker_detach(&network->broker);
}

void network_mirror(struct network *network, const char *servers, size_t size)
{
    AUTO_POOL struct pool pool = {0};
    struct forwards wanted = {0};
    struct relay_request server;

    for (size_t at = 0; at + sizeof(server) <= size && wanted.count < LINK_SERVERS_MAX;
         at += sizeof(server)) {
        memcpy(&server, servers + at, sizeof(server));

        /* Init finds a server on the loopback by itself, for it may be on ::1. */
        struct forward mirror = {server.address,
                                 server.port,
                                 {server.address == INADDR_LOOPBACK ? 0 : server.address,
                                  server.port, !!server.datagrams}};
        if (server.address == NET_GUEST_ADDRESS) /* the first that `hostname -I` prints */
            mirror.bind = INADDR_ANY;
        if (server.port)
            APPEND(&pool, &wanted, POOL_COPY(&pool, mirror));
    }
    forwards_mirror(&network->mirrors, wanted);
}

int network_change(struct network *network, const struct spec *spec, bool off, struct error *err)
{
    struct policy *policy = &network->broker.policy;

    if (policy_check(spec, err) < 0 ||
        forwards_add_missing(&network->listeners, spec->forwards, err) < 0)
        return -1;
    forwards_keep_only(&network->listeners, spec->forwards);
    open_host_ports(network, spec);
    policy_change(policy, spec, off);
    crossings_set_rate(&network->crossings, spec->rate_limit);
    flows_judge_again(&network->broker);
    crossings_judge_again(&network->crossings);
    return 0;
}

unsigned network_flows(const struct network *network)
{
    return network->broker.flows.count + network->crossings.count;
}

const struct denial_log *network_denials(const struct network *network)
{
    static const struct denial_log none;

    return network ? &network->broker.denials : &none;
}

const struct traffic *network_traffic(struct network *network, struct pool *pool)
{
    struct broker *broker = &network->broker;
    const char *dir = state_path(pool, network->sandbox->name, &(struct error){0});
    struct traffic traffic = {.on = !broker->policy.is_off,
                              .flows = network_flows(network),
                              .denials = broker->denials.total,
                              .malformed = broker->counters.malformed,
                              .over_limit = broker->counters.over_limit,
                              .forwards = forwards_describe(&network->listeners, pool),
                              .audit_log = pool_format(pool, "%s/" AUDIT_FILE, dir ?: ".")};

    audit_flush(&broker->audit);
    return POOL_COPY(pool, traffic);
}

json_t *network_configuration(struct network *network, const struct spec *spec)
{
    const char *authority = network ? network->broker.secrets.authority : NULL;
    AUTO_FREE char *known_hosts = network && spec->ssh_agent
                                      ? known_hosts_collect(policy_rules(&network->broker.policy))
                                      : NULL;
    json_t *ports = json_array();

    FOR_EACH (port, spec->host_ports)
        json_array_append_new(ports, json_integer(strtol(port, NULL, 10)));
    return json_pack("{so ss* sb so*}", "host-ports", ports, "authority", authority, "ssh-agent",
                     spec->ssh_agent, "known-hosts",
                     known_hosts ? json_from_bytes(known_hosts) : NULL);
}

struct texts network_environment(const struct network *network, struct pool *pool)
{
    const struct secret_store *secrets = &network->broker.secrets;
    struct texts variables = secrets->variables;

    if (secrets->authority)
        variables = texts_concat(
            pool, variables,
            TEXTS("SSL_CERT_FILE=" CREDENTIALS_BUNDLE, "CURL_CA_BUNDLE=" CREDENTIALS_BUNDLE,
                  "GIT_SSL_CAINFO=" CREDENTIALS_BUNDLE, "REQUESTS_CA_BUNDLE=" CREDENTIALS_BUNDLE,
                  "NODE_EXTRA_CA_CERTS=" CREDENTIALS_AUTHORITY));
    if (network->sandbox->spec->ssh_agent)
        APPEND(pool, &variables, "SSH_AUTH_SOCK=" CREDENTIALS_SSH_AGENT);
    return variables;
}
