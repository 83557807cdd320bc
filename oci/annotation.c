/*
 * The options that a container may ask for. An image or a pod's author can write an annotation, so
 * none of them names anything on the host. They share one key, since engines copy an image's
 * annotations too: the user's then replaces the image's whole, and cannot be added to.
 */
#include "base/text.h"
#include "oci/plan.h"

#define BLANKS " \t\r\n"
#define OURS "agentvm."

static const char *const permitted[] = {"net",        "allow",  "deny", "drop-preset",
                                        "rate-limit", "secret", "hide", "undo",
                                        "undo-limit", "memory", "cpus", NULL};

/* With no list of its own, a container reaches what its engine lets it. */
static const char *const private_ranges[] = {"127.0.0.0/8",    "10.0.0.0/8",    "172.16.0.0/12",
                                             "192.168.0.0/16", "100.64.0.0/10", "169.254.0.0/16",
                                             "198.18.0.0/15"};

static char *next_word(char **rest)
{
    return strtok_r(NULL, BLANKS, rest);
}

static int take_option(struct pool *pool, struct options *options, char *word, char **rest,
                       struct error *err)
{
    char *value = word + strspn(word, "-");
    const char *name = strsep(&value, "=");

    if (!texts_have(texts_of(permitted), name))
        return error_usage(err, "'%.100s' is not among its options:%s", name,
                           texts_join(pool, texts_of(permitted), " ", ""));
    if (strcmp(name, "undo") == 0) {
        OPTION_SET(options, spec.no_undo, false);
        return value ? error_usage(err, "undo takes no value") : 0;
    }
    if (!(value = value ?: next_word(rest)))
        return error_usage(err, "%s needs a value", name);
    if (options_set(pool, options, options_find(name), value, "/", err) < 0)
        return error_wrap(err, "%s", name);
    return 0;
}

static int choose_network(struct pool *pool, struct options *options, struct error *err)
{
    bool has_list = options->spec.dropped_presets.count;

    FOR_EACH (rule, options->spec.rules)
        has_list |= rule->allow && !rule->inbound;
    if (OPTION_GIVEN(options, spec.net) || has_list)
        return 0;
    OPTION_SET(options, spec.net, NET_MODE_OPEN);
    for (size_t i = 0; i < ARRAY_SIZE(private_ranges); i++)
        if (options_set(pool, options, options_find("allow"), private_ranges[i], NULL, err) < 0)
            return -1;
    return 0;
}

/* A secret's value is the container's own variable, and never one of the host's. */
static int take_secrets(struct pool *pool, const struct bundle *bundle, struct plan *plan,
                        struct error *err)
{
    FOR_EACH (secret, plan->options.spec.secrets) {
        const char *value = texts_value(bundle->process->env, secret->name, '=');

        if (!value || !*value)
            return error_usage(err, "the secret %s has no value: give the container that variable",
                               secret->name);
        APPEND(pool, &plan->secret_names, secret->name);
        APPEND(pool, &plan->secret_values, pool_format(pool, "%s=%s", secret->name, value));
    }
    return 0;
}

int plan_annotation(struct pool *pool, const struct bundle *bundle, struct plan *plan,
                    struct error *err)
{
    struct options *options = &plan->options;
    char *rest =
        pool_format(pool, "%s", texts_value(bundle->annotations, PLAN_ANNOTATION, '=') ?: "");

    FOR_EACH (pair, bundle->annotations)
        if (text_begins(pair, OURS) && !text_begins(pair, PLAN_ANNOTATION "="))
            return error_usage(err,
                               "there is no annotation %.*s: write " PLAN_ANNOTATION "=\"%.200s\"",
                               (int)strcspn(pair, "="), pair, pair + strlen(OURS));
    /* A volume is written as under runc. */
    OPTION_SET(options, spec.no_undo, true);
    OPTION_SET(options, spec.no_git_guard, true);
    OPTION_SET(options, spec.no_hold_back, true);
    OPTION_SET(options, spec.share_home, true);
    for (char *word; (word = next_word(&rest));)
        if (take_option(pool, options, word, &rest, err) < 0)
            return error_wrap(err, "the annotation " PLAN_ANNOTATION);
    return choose_network(pool, options, err) ?: take_secrets(pool, bundle, plan, err);
}
