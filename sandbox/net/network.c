/* Joins the network's parts to the supervisor. A supervisor has one network, so they are static. */
#include "sandbox/network.h"

#include "proto/credentials.h"
#include "proto/json.h"
#include "proto/record.h"
#include "sandbox/net/broker.h"
#include "sandbox/net/crossings.h"
#include "sandbox/net/denials.h"
#include "sandbox/net/flows.h"
#include "sandbox/net/forwards.h"
#include "sandbox/net/host_ports.h"
#include "sandbox/net/known_hosts.h"
#include "sandbox/net/secrets.h"
#include "sandbox/net/ssh_agent.h"
#include "sandbox/sandbox.h"
#include "sandbox/startup.h"

struct network {
    struct sandbox *sandbox;
};

struct network *network_open(struct sandbox *sandbox, int channel, struct error *err)
{
    static struct network network;

    network.sandbox = sandbox;
    if (!json_is_object(json_object_get(sandbox->record, "network")))
        json_object_set_new(sandbox->record, "network", json_object());

    struct policy_sources sources = {sandbox->spec, json_object_get(sandbox->record, "network"),
                                     image_apt_sources};
    if (broker_open(&sources, channel, sandbox->dir, err) < 0 ||
        (json_get_flag(sandbox->spec, "ssh-agent") && ssh_agent_open(err) < 0))
        return NULL;
    if (secrets_authority() && sandbox->kept && sandbox_save(sandbox, err) < 0) /* placeholders */
        return NULL;
    if (forwards_add_all(json_object_get(sandbox->spec, "publish"), err) < 0) {
        forwards_keep_first(0);
        return NULL;
    }
    crossings_set_rate((uint64_t)json_get_number(sandbox->spec, "rate-limit"));
    if (json_array_size(json_object_get(sandbox->spec, "host-port")))
        host_ports_listen();
    return &network;
}

void network_detach(void (*wanted)(void))
{
    crossings_end_all(NULL, "sandbox-stopped");
    forwards_hold(wanted);
    broker_close();
}

void network_attach(int channel)
{
    forwards_hold(NULL);
    broker_attach(channel);
}

unsigned network_flows(void)
{
    return flows_count() + crossings_count();
}

json_t *network_configuration(const struct network *network)
{
    bool has_agent = json_get_flag(network->sandbox->spec, "ssh-agent");
    AUTO_FREE char *known_hosts = has_agent ? known_hosts_collect() : NULL;

    return json_pack("{so ss* sb so*}", "host-ports", policy_host_ports(), "authority",
                     secrets_authority(), "ssh-agent", has_agent, "known-hosts",
                     has_agent ? json_from_bytes(known_hosts) : NULL);
}

json_t *network_environment(const struct network *network)
{
    static const char *const trust[] = {
        "SSL_CERT_FILE=" CREDENTIALS_BUNDLE,          "CURL_CA_BUNDLE=" CREDENTIALS_BUNDLE,
        "GIT_SSL_CAINFO=" CREDENTIALS_BUNDLE,         "REQUESTS_CA_BUNDLE=" CREDENTIALS_BUNDLE,
        "NODE_EXTRA_CA_CERTS=" CREDENTIALS_AUTHORITY,
    };
    json_t *variables = secrets_environment();

    for (size_t i = 0; secrets_authority() && i < ARRAY_SIZE(trust); i++)
        json_array_append_new(variables, json_string(trust[i]));
    if (json_get_flag(network->sandbox->spec, "ssh-agent"))
        json_array_append_new(variables, json_string("SSH_AUTH_SOCK=" CREDENTIALS_SSH_AGENT));
    return variables;
}

void network_begin(struct network *network)
{
    json_auto_t *forwards = forwards_describe();
    json_t *forward;
    size_t i;

    (void)network;
    forwards_begin();
    json_array_foreach (forwards, i, forward) {
        if (!json_get_flag(forward, "picked"))
            continue;
        AUTO_FREE char *notice =
            must_format("%s:%lld/%s leads to the guest's port %lld", json_get_text(forward, "bind"),
                        json_get_number(forward, "host-port"), json_get_text(forward, "protocol"),
                        json_get_number(forward, "guest-port"));

        startup_notice(notice);
    }
    if (policy_is_off())
        startup_notice("the network is switched off; `agentvm-kvm net on` switches it on");
}

json_t *network_status(const struct network *network)
{
    struct net_counters counters = broker_counters();
    struct error err;

    if (!network)
        return NULL;
    AUTO_FREE char *dir = record_path(network->sandbox->name, &err);
    AUTO_FREE char *audit = must_format("%s/" AUDIT_FILE, dir ?: ".");

    audit_flush();
    return json_pack("{sb si sI sI sI so so}", "on", !policy_is_off(), "flows", network_flows(),
                     "denials", (json_int_t)denials_total(), "malformed",
                     (json_int_t)counters.malformed, "over-limit", (json_int_t)counters.over_limit,
                     "forwards", forwards_describe(), "audit-log", json_from_bytes(audit));
}

void network_close(struct network *network)
{
    (void)network;
    crossings_end_all(NULL, "sandbox-stopped");
    forwards_keep_first(0);
    broker_close();
}
