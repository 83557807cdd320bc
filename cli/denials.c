/* What was denied: the list, the hint after a run, and `net watch`, which asks first. */
#include <stdio.h>
#include <string.h>

#include "base/buffer.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/net.h"
#include "sdk/connection.h"

#define HINT_LINES_MAX 8

/* For the caller to free: "example.com:443", "10.0.0.1:53/udp", "10.0.0.1 (ping)". */
static char *destination_of(const json_t *denial)
{
    const char *name = json_get_text(denial, "name"), *protocol = json_get_text(denial, "protocol");

    if (!json_get_number(denial, "port"))
        return must_format("%s (%s)", name, protocol);
    return must_format("%s%s:%lld%s",
                       strcmp(json_get_text(denial, "direction"), "in") ? "" : "in:", name,
                       json_get_number(denial, "port"), strcmp(protocol, "udp") ? "" : "/udp");
}

static json_t *row_of(const json_t *denial)
{
    bool inbound = !strcmp(json_get_text(denial, "direction"), "in");
    json_int_t port = json_get_number(denial, "port");
    const char *protocol = json_get_text(denial, "protocol");

    return json_pack("[s+ o o s? s]", inbound ? "in:" : "", json_get_text(denial, "name"),
                     port ? json_sprintf("%lld/%s", port, protocol) : json_string(protocol),
                     json_sprintf("%lld", json_get_number(denial, "count")),
                     json_get_text(denial, "allow"),
                     json_get_text(denial, "rule") ?: json_get_text(denial, "detail"));
}

int cli_net_denials(const struct invocation *invocation, struct error *err)
{
    json_auto_t *answer =
        cli_net_call(invocation, json_pack("{ss}", "request", "net-denials"), err);
    json_t *denials = json_object_get(answer, "denials"), *denial;
    size_t i;

    if (!answer || json_get_flag(invocation->options, "json"))
        return cli_net_done(invocation, json_incref(denials));

    json_t *rows = json_pack("[[sssss]]", "NAME", "PORT", "COUNT", "TO ALLOW", "RULE");
    json_array_foreach (denials, i, denial)
        json_array_append_new(rows, row_of(denial));
    return cli_print_table(rows);
}

void cli_net_hint(const json_t *denials, const char *kept_sandbox)
{
    size_t count = json_array_size(denials), shown = MIN(count, HINT_LINES_MAX);
    json_auto_t *offered = json_array();
    struct buffer flags = {0};

    for (size_t i = count - shown; i < count; i++) {
        const json_t *denial = json_array_get(denials, i);
        json_t *allow = json_object_get(denial, "allow");
        AUTO_FREE char *destination = destination_of(denial);

        log_line("denied %s: %s", destination,
                 json_get_text(denial, "rule") ?: json_get_text(denial, "detail"));
        if (json_is_string(allow) && json_array_find(offered, allow) < 0) {
            json_array_append(offered, allow);
            buffer_append(&flags, " --allow ", strlen(" --allow "));
            buffer_append(&flags, json_string_value(allow), json_string_length(allow));
        }
    }
    if (count > shown)
        log_line("denied %zu more before those", count - shown);
    if (flags.length)
        log_line("to let that through, add%.*s", (int)flags.length, buffer_bytes(&flags));
    if (flags.length && kept_sandbox)
        log_line("or give each rule to `agentvm-kvm net allow --name %s`", kept_sandbox);
    buffer_free(&flags);
}

/* NULL at the end of the input. A mistyped answer is asked for again, never guessed. */
static const char *ask(const json_t *denial, bool as_json)
{
    static const char *const answers[] = {"once", "always", "no"};
    AUTO_FREE char *destination = destination_of(denial);
    char line[64];

    if (as_json) {
        json_dumpf(denial, stdout, JSON_ENSURE_ASCII);
        putchar('\n');
    } else {
        printf("%s is waiting: %s.\n", destination, json_get_text(denial, "detail"));
    }
    for (;;) {
        if (!as_json)
            printf("Allow %s? [o]nce, [a]lways, [n]o: ", json_get_text(denial, "allow"));
        fflush(stdout);
        if (!fgets(line, sizeof(line), stdin))
            return NULL;
        const char *word = text_trim(line);
        for (size_t i = 0; i < ARRAY_SIZE(answers); i++)
            if (*word && !strncasecmp(word, answers[i], strlen(word)))
                return answers[i];
    }
}

int cli_net_watch(const struct invocation *invocation, struct error *err)
{
    AUTO_FREE char *name = cli_sandbox_name(invocation, NULL, err);
    AUTO_DISCONNECT struct connection connection = CONNECTION_CLOSED;

    if (!name || connection_open(&connection, name, err) < 0 ||
        connection_send(&connection, json_pack("{ss}", "request", "net-watch"), NULL, 0, err) < 0)
        return -1;
    for (;;) {
        json_auto_t *message = connection_answer(&connection, err);
        const json_t *denial = json_object_get(message, "question");

        if (!message)
            return err->code == ESRCH ? 0 : -1;
        if (!denial) {
            log_line("watching %s: connections that no rule allows now wait for your answer", name);
            continue;
        }
        const char *answer = ask(denial, json_get_flag(invocation->options, "json"));
        if (!answer)
            return 0;
        json_t *reply =
            json_pack("{ss ss}", "allow", json_get_text(denial, "allow"), "answer", answer);
        if (connection_send(&connection, reply, NULL, 0, err) < 0)
            return -1;
    }
}
