/* The command line, as runc has it, and the log in which engines look for the reason of a failure.
 */
#include <fcntl.h>
#include <getopt.h>
#include <stdio.h>
#include <time.h>

#include "base/fd.h"
#include "base/log.h"
#include "base/text.h"
#include "oci/oci.h"
#include "proto/json.h"

enum use {
    TEXT, /* sets the field */
    ITEM, /* appends to it */
    SWITCH,
    LOWER,  /* is passed on */
    UNUSED, /* asks nothing that matters here */
    NONE,   /* descriptors, of which there must be 0 */
};

struct flag {
    const char *name;
    char letter;
    bool takes_value;
    enum use use;
    size_t field;
};

struct settings {
    struct invocation invocation;
    const char *log, *log_format;
    bool help, version;
    int failure_status;
};
static struct settings settings = {.failure_status = EXIT_FAILURE};

#define AT(field) offsetof(struct settings, invocation.field)
#define FLAGS(...) ((const struct flag[]){__VA_ARGS__, {0}})
#define FLAGS_MAX 20

/* clang-format off */
static const struct flag *const global_flags = FLAGS(
    {"root", 0, true, TEXT, AT(root)},
    {"log", 0, true, TEXT, offsetof(struct settings, log)},
    {"log-format", 0, true, TEXT, offsetof(struct settings, log_format)},
    {"log-level", 0, true, UNUSED, 0},
    {"debug", 0, false, UNUSED, 0},
    {"systemd-cgroup", 0, false, LOWER, 0},
    {"cgroup-manager", 0, true, LOWER, 0},
    {"rootless", 0, true, LOWER, 0},
    {"help", 'h', false, SWITCH, offsetof(struct settings, help)},
    {"version", 'v', false, SWITCH, offsetof(struct settings, version)});

#define PID_FILE {"pid-file", 0, true, TEXT, AT(pid_file)}
#define CONSOLE {"console-socket", 0, true, TEXT, AT(console_socket)}
#define NO_FDS {"preserve-fds", 0, true, NONE, 0}

static const struct verb {
    const char *name, *usage;
    oci_verb *run;
    size_t words_max; /* with the id */
    const struct flag *flags;
} verbs[] = {
    {"create", "[--bundle DIR] [--pid-file FILE] [--console-socket PATH] ID", oci_create, 1, FLAGS(
        {"bundle", 'b', true, TEXT, AT(bundle)}, PID_FILE, CONSOLE, NO_FDS,
        {"no-pivot", 0, false, SWITCH, AT(no_pivot)},
        {"no-new-keyring", 0, false, SWITCH, AT(no_new_keyring)})},
    {"start", "ID", oci_start, 1, FLAGS({0})},
    {"state", "ID", oci_state, 1, FLAGS({0})},
    {"kill", "[--all] ID [SIGNAL]", oci_kill, 2, FLAGS({"all", 'a', false, SWITCH, AT(all)})},
    {"delete", "[--force] ID", oci_delete, 1, FLAGS({"force", 'f', false, SWITCH, AT(force)})},
    {"exec", "[--process FILE] [--detach] [--tty] [--cwd DIR] [--env NAME=VALUE] [--user UID[:GID]] ID [COMMAND...]",
     oci_exec, SIZE_MAX, FLAGS(
        {"process", 'p', true, TEXT, AT(process)}, PID_FILE, CONSOLE, NO_FDS,
        {"detach", 'd', false, SWITCH, AT(detach)},
        {"tty", 't', false, SWITCH, AT(tty)},
        {"cwd", 0, true, TEXT, AT(cwd)},
        {"env", 'e', true, ITEM, AT(env)},
        {"user", 'u', true, TEXT, AT(user)},
        {"additional-gids", 'g', true, ITEM, AT(groups)},
        {"cap", 'c', true, ITEM, AT(capabilities)},
        {"no-new-privs", 0, false, SWITCH, AT(no_new_privileges)})},
    {"ps", "[--format table|json] ID", oci_ps, 1, FLAGS({"format", 'f', true, TEXT, AT(format)})},
    {"pause", "ID", oci_pause, 1, FLAGS({0})},
    {"resume", "ID", oci_resume, 1, FLAGS({0})},
    {"features", "", oci_features, 0, FLAGS({0})},
};
/* clang-format on */

static void write_log(const char *level, const char *text)
{
    AUTO_CLOSE int file =
        settings.log ? open(settings.log, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600) : -1;
    char now[32];

    strftime(now, sizeof(now), "%FT%TZ", gmtime(&(time_t){time(NULL)}));

    json_auto_t *entry =
        json_pack("{ss so ss}", "level", level, "msg", json_from_bytes(text), "time", now);
    AUTO_FREE char *line = json_to_text(entry, JSON_COMPACT);
    if (file >= 0 && text_equals(settings.log_format, "json"))
        dprintf(file, "%s\n", line);
    else if (file >= 0)
        dprintf(file, "%s %s: %s\n", now, level, text);
}

/* Not on standard error, which is the container's. */
static void warn(const char *line)
{
    write_log("warning", line);
}

static int take(const struct flag *flag, const char *value, struct error *err)
{
    struct invocation *invocation = &settings.invocation;
    void *field = (char *)&settings + flag->field;

    if (flag->use == TEXT)
        *(const char **)field = value;
    else if (flag->use == ITEM)
        APPEND(invocation->pool, (struct texts *)field, value);
    else if (flag->use == SWITCH)
        *(bool *)field = true;
    else if (flag->use == LOWER)
        APPEND(
            invocation->pool, &invocation->lower_options,
            pool_format(invocation->pool, "--%s%s%s", flag->name, value ? "=" : "", value ?: ""));
    else if (flag->use == NONE && !text_equals(value, "0"))
        return error_usage(err, "--%s: a descriptor of the host's cannot enter a VM", flag->name);
    return 0;
}

/* Leaves `optind` at the first word that is no option. With `in_order`, none may follow that. */
static int parse(int count, char **words, const struct flag *flags, bool in_order,
                 struct error *err)
{
    struct option table[FLAGS_MAX] = {0};
    const char *letters = in_order ? "+:" : ":";

    for (int i = 0; flags[i].name; i++) {
        table[i] = (struct option){flags[i].name, flags[i].takes_value, NULL,
                                   flags[i].letter ?: UCHAR_MAX + 1 + i};
        if (flags[i].letter)
            letters = pool_format(settings.invocation.pool, "%s%c%s", letters, flags[i].letter,
                                  flags[i].takes_value ? ":" : "");
    }
    optind = 0;
    for (int found; (found = getopt_long(count, words, letters, table, NULL)) != -1;) {
        int i = 0;

        while (flags[i].name && table[i].val != found)
            i++;
        if (!flags[i].name)
            return error_usage(err, found == ':' ? "%s needs a value" : "there is no option %s",
                               words[optind - 1]);
        if (take(&flags[i], optarg, err) < 0)
            return -1;
    }
    return 0;
}

static int print_help(void)
{
    puts("Runs an OCI container in a virtual machine. A container engine calls this: see "
         "engines.md.\n\n"
         "Usage: agentvm-oci [--root DIR] [--log FILE] [--log-format text|json] [--systemd-cgroup] "
         "COMMAND\n");
    for (size_t i = 0; i < ARRAY_SIZE(verbs); i++)
        printf("  %s %s\n", verbs[i].name, verbs[i].usage);
    return EXIT_SUCCESS;
}

static int run_verb(const struct verb *verb, int count, char **words, struct error *err)
{
    struct invocation *invocation = &settings.invocation;

    if (verb->run == oci_exec) /* as runc's: one that a command seldom has */
        settings.failure_status = UINT8_MAX;
    if (text_equals(words[1], "--help") || text_equals(words[1], "-h"))
        return print_help();
    if (parse(count, words, verb->flags, verb->run == oci_exec, err) < 0)
        return -1;

    size_t given = (size_t)(count - optind);
    if (given > verb->words_max || (verb->words_max && !given))
        return error_usage(err, "usage: agentvm-oci %s %s", verb->name, verb->usage);
    invocation->id = words[optind];
    invocation->words = texts_of(given ? (const char *const *)words + optind + 1 : NULL);
    return verb->run(invocation, err);
}

static int run(int count, char **words, struct error *err)
{
    if (parse(count, words, global_flags, true, err) < 0)
        return -1;
    if (settings.version)
        return puts("agentvm-oci version " AGENTVM_VERSION "\nspec: " OCI_VERSION) < 0;
    if (settings.help || optind == count || text_equals(words[optind], "help"))
        return print_help();
    for (size_t i = 0; i < ARRAY_SIZE(verbs); i++)
        if (strcmp(verbs[i].name, words[optind]) == 0)
            return run_verb(&verbs[i], count - optind, words + optind, err);
    if (text_equals(words[optind], "update"))
        return error_usage(err,
                           "update: a container in a VM keeps the limits that it started with");
    return error_usage(err, "there is no command '%s': --help lists them", words[optind]);
}

int main(int argc, char **argv)
{
    static struct pool pool;
    static struct caller caller = {&pool, .reaps = true, .tell = warn};
    struct error err;

    settings.invocation = (struct invocation){.pool = &pool, .caller = &caller};

    int status = run(argc, argv, &err);
    if (status >= 0)
        return status;
    write_log("error", err.text);
    log_line("%s", err.text);
    return settings.failure_status;
}
