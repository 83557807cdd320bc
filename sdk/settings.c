#include "sdk/settings.h"

#include <time.h>

#include "base/clock.h"
#include "proto/options.h"

/* The flags that are in force: this run's over earlier ones'. A list of them is replaced whole. */
static json_t *flags_in_force(const json_t *stored, const json_t *given)
{
    json_auto_t *earlier =
        options_subtract(json_object_get(stored, "options"), json_object_get(stored, "implied"));
    const char *key;
    json_t *value;

    json_object_foreach ((json_t *)given, key, value)
        if (!(options_traits(key) & OPTION_ADDITIVE))
            json_object_del(earlier, key);
    return options_layer(earlier, given);
}

static int check_fixed(const json_t *stored, const json_t *options, const char *name,
                       struct error *err)
{
    const char *key;
    json_t *value;

    json_object_foreach (json_object_get(stored, "options"), key, value)
        if (options_traits(key) & OPTION_FIXED && !json_equal(value, json_object_get(options, key)))
            return error_set(err,
                             "the sandbox %s was made with another --%s, which cannot change: "
                             "`agentvm-kvm destroy %s` makes way for a new one",
                             name, key, name);
    return 0;
}

/* The changes on its disk are to one directory, and must not drop out of sight. */
static int check_review(const json_t *stored, const json_t *record, const char *name,
                        struct error *err)
{
    const json_t *workspace = json_object_get(json_object_get(record, "options"), "workspace");

    if (record_is_review(record) && (!workspace || !json_get_flag(record, "kept")))
        return error_set(err, "review mode needs a workspace, and a sandbox that is kept");
    if (!stored || (!record_is_review(stored) && !record_is_review(record)))
        return 0;
    if (record_is_review(stored) != record_is_review(record) ||
        !json_equal(workspace, json_object_get(json_object_get(stored, "options"), "workspace")))
        return error_set(err,
                         "the sandbox %s cannot enter or leave review mode, or review another "
                         "directory: use another --name",
                         name);
    return 0;
}

json_t *settings_apply(const json_t *stored, const struct launch *launch, const char *name,
                       struct error *err)
{
    if (launch->mode == LAUNCH_START)
        return json_deep_copy(stored);

    json_auto_t *given = options_with_trait(launch->options, OPTION_SANDBOX);
    json_auto_t *flags = flags_in_force(launch->mode == LAUNCH_HELD ? NULL : stored, given);
    json_auto_t *defaults = options_defaults();
    json_auto_t *fixed = options_with_trait(json_object_get(stored, "options"), OPTION_FIXED);
    json_auto_t *configured = options_with_trait(launch->configured, OPTION_SANDBOX);

    json_object_update(defaults, fixed);
    json_auto_t *implied = options_layer(defaults, configured);
    json_auto_t *options = options_layer(implied, flags);
    if (check_fixed(stored, options, name, err) < 0)
        return NULL;

    json_t *record = stored ? json_deep_copy(stored)
                            : json_pack("{si ss sb sI sO*}", "format", RECORD_FORMAT, "name", name,
                                        "kept", launch->mode != LAUNCH_THROWAWAY, "created",
                                        (json_int_t)time(NULL), "command", launch->command);
    if (!stored && launch->root)
        json_object_set_new(record, "root", json_string(launch->root));
    if (launch->mode == LAUNCH_HELD) /* its live rules */
        json_object_del(record, "network");
    json_object_set(record, "options", options);
    json_object_set_new(record, "implied", options_subtract(implied, flags));
    json_object_set_new(record, "project", json_string(launch->project));
    if (!stored)
        json_object_set_new(record, "created-ns", json_integer((json_int_t)clock_wall_ns()));
    if (check_review(stored, record, name, err) < 0) {
        json_decref(record);
        return NULL;
    }
    return record;
}

/* What describes a command applies to this run's command alone, so it may differ. */
static const char *first_forbidden(json_t *changes, unsigned allowed)
{
    const char *key;
    json_t *value;

    json_object_foreach (changes, key, value)
        if (!(options_traits(key) & (allowed | OPTION_COMMAND)))
            return key;
    return NULL;
}

json_t *settings_additions(const json_t *stored, const json_t *wanted, struct error *err)
{
    const json_t *have = json_object_get(stored, "options");
    const json_t *want = json_object_get(wanted, "options");
    const char *name = json_get_text(stored, "name");
    json_auto_t *added = options_subtract(want, have);
    json_auto_t *dropped = options_subtract(have, want);
    const char *key = first_forbidden(added, OPTION_ADDITIVE);

    if (!key)
        key = first_forbidden(dropped, 0);
    if (!key)
        return options_with_trait(added, OPTION_ADDITIVE);
    error_set(err, "the sandbox %s is running with another --%s: `agentvm-kvm stop %s` first", name,
              key, name);
    return NULL;
}
