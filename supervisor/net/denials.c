#include "supervisor/net/denials.h"

#include "base/text.h"

static const struct {
    const char *word, *detail;
    enum {
        NO_REMEDY,
        ALLOW_HOST,
        ALLOW_ADDRESS
    } remedy;
} reasons[] = {
    [VERDICT_UNLISTED] = {"unlisted", "no rule allows it", ALLOW_HOST},
    [VERDICT_RULE] = {"rule", "a rule denies it", NO_REMEDY},
    [VERDICT_PRIVATE] = {"private",
                         "its address is private or the host's own, so a rule must name "
                         "that address",
                         ALLOW_ADDRESS},
    [VERDICT_OFF] = {"off", "the network is switched off", NO_REMEDY},
    [VERDICT_NO_NETWORK] = {"none", "the sandbox has --net none", NO_REMEDY},
    [VERDICT_UNNAMED] = {"unnamed", "the connection gave no server name (SNI or Host)",
                         ALLOW_ADDRESS},
    [VERDICT_MISPLACED] = {"misplaced", "the name did not resolve to the address that was dialled",
                           ALLOW_ADDRESS},
    [VERDICT_MALFORMED] = {"malformed", "its TLS greeting or HTTP request was malformed",
                           ALLOW_ADDRESS},
    [VERDICT_IPV6_ONLY] = {"ipv6", "it has only IPv6 addresses, and the guest has IPv4", NO_REMEDY},
    [VERDICT_PROXY] = {"proxy", "the host's proxy carries only TCP; see NO_PROXY", NO_REMEDY},
};

struct logged_denial {
    TAILQ_ENTRY(logged_denial) link;
    struct pool pool;
    struct remote remote; /* its address is 0 if it has a name */
    enum verdict_reason reason;
    struct denial denial;
};

static const char *remedy(struct pool *pool, const struct remote *remote, struct verdict verdict)
{
    enum verdict_reason reason = verdict.reason;
    bool by_name = reasons[reason].remedy == ALLOW_HOST && remote->name && !verdict.is_stray &&
                   remote->protocol != RULE_PING;
    struct rule rule = {
        .allow = true,
        .protocols = remote->protocol == RULE_UDP ? RULE_UDP
                     : by_name                    ? RULE_TCP
                                                  : RULE_ANY_PROTOCOL,
        .first_port = remote->port,
        .last_port = remote->port,
    };
    char text[RULE_TEXT_SIZE];

    if (reasons[reason].remedy == NO_REMEDY || (!by_name && !remote->address))
        return NULL;
    if (by_name) {
        rule.target = RULE_NAME;
        memcpy(rule.name, remote->name, strlen(remote->name) + 1);
    } else {
        rule.address = remote->address;
        rule.prefix = 32;
    }
    return pool_format(pool, "%s", rule_format(&rule, text));
}

struct denial denial_describe(struct pool *pool, const struct remote *remote,
                              struct verdict verdict, const char *detail)
{
    char address[ADDRESS_TEXT_SIZE];

    return (struct denial){
        .name = pool_format(pool, "%s", remote->name ?: address_format(remote->address, address)),
        .port = remote->port,
        .protocol = remote->protocol ? rule_protocol_name(remote->protocol) : "dns",
        .direction = remote->inbound ? "in" : "out",
        .reason = reasons[verdict.reason].word,
        .detail = detail ? pool_format(pool, "%s", detail) : reasons[verdict.reason].detail,
        .rule = verdict.reason == VERDICT_RULE ? rule_line(pool, verdict.rule) : NULL,
        .allow = remedy(pool, remote, verdict),
    };
}

void denials_init(struct denial_log *log, struct audit *audit)
{
    *log = (struct denial_log){.audit = audit};
    TAILQ_INIT(&log->oldest_first);
}

/* Returns its count. */
static uint64_t forget(struct denial_log *log, struct logged_denial *entry)
{
    uint64_t count = entry->denial.count;

    TAILQ_REMOVE(&log->oldest_first, entry, link);
    log->count--;
    pool_free(&entry->pool);
    free(entry);
    return count;
}

static uint64_t forget_same(struct denial_log *log, struct remote remote,
                            enum verdict_reason reason)
{
    struct logged_denial *entry;

    TAILQ_FOREACH (entry, &log->oldest_first, link)
        /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it cannot follow TAILQ_REMOVE */
        if (entry->reason == reason && entry->remote.address == remote.address &&
            entry->remote.port == remote.port && entry->remote.protocol == remote.protocol &&
            entry->remote.inbound == remote.inbound && text_equals(entry->remote.name, remote.name))
            return forget(log, entry);
    return 0;
}

void denials_record(struct denial_log *log, const struct remote *remote, struct verdict verdict,
                    const char *detail)
{
    struct logged_denial *entry = must_alloc(sizeof(*entry));

    entry->denial = denial_describe(&entry->pool, remote, verdict, detail);
    entry->reason = verdict.reason;
    entry->remote = *remote;
    if (remote->name) {
        entry->remote.name = entry->denial.name;
        entry->remote.address = 0;
    }
    entry->denial.count = forget_same(log, entry->remote, verdict.reason) + 1;
    entry->denial.serial = ++log->total;
    /* The connection that follows a lookup says more. */
    forget_same(log, (struct remote){.name = remote->name}, verdict.reason);
    if (log->count == DENIALS_MAX)
        /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): as above */
        forget(log, TAILQ_FIRST(&log->oldest_first));
    TAILQ_INSERT_TAIL(&log->oldest_first, entry, link);
    log->count++;
    audit_denial(log->audit, remote, reasons[verdict.reason].word);
}

struct denials denials_list(const struct denial_log *log, struct pool *pool, uint64_t since)
{
    struct denials list = {0};
    const struct logged_denial *entry;

    if (since < log->total)
        TAILQ_FOREACH (entry, &log->oldest_first, link)
            if (entry->denial.serial > since)
                APPEND(pool, &list, &entry->denial);
    return list;
}
