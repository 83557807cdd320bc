/* What was denied: the list, the hint after a run, and `net watch`, which asks first. */
#include <inttypes.h>

#include "base/log.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/print.h"
#include "wire/connection.h"

#define HINT_LINES_MAX 8

static const char *direction_of(const struct denial *denial)
{
    return text_equals(denial->direction, "in") ? "in:" : "";
}

/* "example.com:443", "10.0.0.1:53/udp", "10.0.0.1 (ping)". */
static const char *destination_of(struct pool *pool, const struct denial *denial)
{
    if (!denial->port)
        return pool_format(pool, "%s (%s)", denial->name, denial->protocol);
    return pool_format(pool, "%s%s:%" PRIu64 "%s", direction_of(denial), denial->name, denial->port,
                       text_equals(denial->protocol, "udp") ? "/udp" : "");
}

int cli_net_denials(const struct invocation *invocation, struct error *err)
{
    const struct reply *reply =
        cli_ask(invocation, (struct request){.kind = REQUEST_NET_DENIALS}, err);
    struct pool *pool = invocation->pool;
    struct table table = {.pool = pool};

    if (!reply)
        return -1;
    if (invocation->options.json)
        return print_json_list(&denial_shape, &reply->denials);
    TABLE_ADD(&table, "NAME", "PORT", "COUNT", "TO ALLOW", "RULE");
    FOR_EACH (denial, reply->denials)
        TABLE_ADD(&table, pool_format(pool, "%s%s", direction_of(denial), denial->name),
                  denial->port ? pool_format(pool, "%" PRIu64 "/%s", denial->port, denial->protocol)
                               : denial->protocol,
                  cell_number(pool, denial->count), denial->allow, denial->rule ?: denial->detail);
    return table_print(&table);
}

void cli_hint_at_denials(struct caller *caller, struct denials denials, bool takes_rules,
                         const char *running_sandbox)
{
    size_t skipped = denials.count - MIN(denials.count, HINT_LINES_MAX);
    struct texts offered = {0};
    bool must_be_first = false; /* behind a rule that denies a name, the traffic is still read */

    for (size_t i = skipped; i < denials.count; i++) {
        const struct denial *denial = denials.items[i];

        caller_notice(caller, "denied %s: %s", destination_of(caller->pool, denial),
                      denial->rule ?: denial->detail);
        if (denial->allow && !texts_have(offered, denial->allow))
            APPEND(caller->pool, &offered, denial->allow);
        must_be_first |= text_equals(denial->reason, "malformed");
    }
    if (skipped)
        caller_notice(caller, "denied %zu more before those", skipped);
    if (offered.count && takes_rules)
        caller_notice(caller, "to let that through, add%s%s",
                      texts_join(caller->pool, offered, " --allow ", ""),
                      must_be_first ? " before any --deny" : "");
    if (offered.count && running_sandbox)
        caller_notice(caller, "%s run `agentvm-kvm net allow --name %s%s`",
                      takes_rules ? "or" : "to let that through,", running_sandbox,
                      texts_join(caller->pool, offered, " ", ""));
}

/* NULL at the end of the input. A mistyped answer is asked for again, never guessed. */
static const char *ask(struct pool *pool, const struct denial *denial, bool as_json)
{
    static const char *const answers[] = {"once", "always", "no"};
    char line[64];

    if (as_json)
        print_value_as_line(shape_write(&denial_shape, denial));
    else
        printf("%s is waiting: %s.\n", destination_of(pool, denial), denial->detail);
    for (;;) {
        if (!as_json)
            printf("Allow %s? [o]nce, [a]lways, [n]o: ", denial->allow);
        if (fflush(stdout) != 0 || !fgets(line, sizeof(line), stdin))
            return NULL;
        const char *word = text_trim(line);
        for (size_t i = 0; i < ARRAY_SIZE(answers); i++)
            if (*word && !strncasecmp(word, answers[i], strlen(word)))
                return answers[i];
    }
}

int cli_net_watch(const struct invocation *invocation, struct error *err)
{
    const char *name = cli_sandbox_named(invocation, NULL, err);
    AUTO_DISCONNECT struct connection connection = CONNECTION_CLOSED;

    if (!name || connection_open(&connection, name, err) < 0 ||
        connection_request(&connection, &(struct request){.kind = REQUEST_NET_WATCH}, NULL, err) <
            0)
        return -1;
    for (;;) {
        AUTO_POOL struct pool pool = {0};
        const struct reply *reply = connection_answer(&connection, &pool, err);

        if (!reply)
            return err->code == ESRCH ? 0 : -1;
        if (!reply->question) {
            log_line("watching %s: connections that no rule allows now wait for your answer", name);
            continue;
        }

        struct follow_up decision = {.allow = reply->question->allow,
                                     .answer =
                                         ask(&pool, reply->question, invocation->options.json)};
        if (!decision.answer)
            return 0;
        if (connection_follow_up(&connection, &decision, err) < 0)
            return -1;
    }
}
