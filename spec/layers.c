#include "spec/layers.h"

/* clang-format off */
const struct shape change_shape = SHAPE(change,
    MEMBER_AS(change, flags, "options", options_shape, 0),
    MEMBER_AS(change, runner, "runner", options_shape, 0),
    MEMBER_AS(change, config, "config", options_shape, 0),
    MEMBER_AS(change, removed, "removed", options_shape, 0),
    MEMBER(change, lasts, "lasts", 0));
/* clang-format on */

static struct options *resolve_below(struct pool *pool, const struct layers *layers, enum layer end)
{
    struct options *result = options_layer(pool, NULL, NULL);

    for (enum layer layer = 0; layer < end; layer++) {
        const struct options *own = layers->of[layer];

        if (own && layers->removed && (layer == LAYER_RUNNER || layer == LAYER_CONFIG))
            own = options_subtract(pool, own, layers->removed);
        if (own)
            result = options_layer(pool, result, own);
    }
    return result;
}

/* With no network, what was allowed live is no contradiction: it just has no effect. */
struct options *layers_resolve(struct pool *pool, const struct layers *layers)
{
    struct options *below = resolve_below(pool, layers, LAYER_LIVE), live = {0};

    if (!layers->of[LAYER_LIVE])
        return below;
    FOR_EACH (rule, layers->of[LAYER_LIVE]->spec.rules) {
        struct rule marked = *rule;

        marked.origin = "live";
        if (below->spec.net != NET_MODE_NONE || !rule->allow || rule->inbound)
            APPEND(pool, &live.spec.rules, POOL_COPY(pool, marked));
    }
    return options_layer(pool, below, &live);
}

/* The shares are given to the user when they are mounted. */
struct options *layers_for_spare(struct pool *pool, const struct layers *layers)
{
    struct options *options = layers_resolve(pool, layers), dropped = {0};

    for (const struct option_row *row = option_rows; row->name; row++)
        if (row->traits & OPTION_LIVE && row != OPTION_ROW(spec.user))
            options_move(row, options, &dropped);
    return options;
}

struct layers layers_add_live(struct pool *pool, struct layers layers, struct rule_list rules,
                              bool replaces)
{
    const struct options *older = replaces ? NULL : layers.of[LAYER_LIVE];

    layers.of[LAYER_LIVE] = options_layer(pool, older, &(struct options){.spec.rules = rules});
    return layers;
}

static bool is_everything(const struct rule *rule)
{
    return rule->target == RULE_RANGE && !rule->prefix;
}

/* Whether `wide` names all the hosts of `narrow`, on one of its ports at least. */
static bool covers(const struct rule *wide, const struct rule *narrow)
{
    size_t length = strlen(narrow->name), tail = strlen(wide->name);

    if (wide->inbound != narrow->inbound || !(wide->protocols & narrow->protocols) ||
        wide->first_port > narrow->last_port || wide->last_port < narrow->first_port)
        return false;
    if (wide->target == RULE_RANGE)
        return is_everything(wide) ||
               (narrow->target == RULE_RANGE && wide->prefix <= narrow->prefix &&
                address_prefix(narrow->address, wide->prefix) == wide->address);
    if (wide->target == narrow->target && strcmp(wide->name, narrow->name) == 0)
        return true;
    return wide->target == RULE_WILDCARD && length > tail &&
           narrow->name[length - tail - 1] == '.' &&
           !strcmp(narrow->name + length - tail, wide->name);
}

/* Those of `rules` that deny something which one of `allowing` allows. */
static struct rule_list overridden(struct pool *pool, struct rule_list rules,
                                   struct rule_list allowing)
{
    struct rule_list found = {0};

    FOR_EACH (rule, rules) {
        for (size_t i = 0; !rule->allow && i < allowing.count; i++) {
            if (allowing.items[i]->allow && covers(allowing.items[i], rule)) {
                APPEND(pool, &found, rule);
                break;
            }
        }
    }
    return found;
}

/* A command line that is run again must not move its allows ahead of a deny that came since. */
static void drop_repeated_allows(struct pool *pool, struct options *flags,
                                 const struct options *before)
{
    struct rule_list *rules = &flags->spec.rules;
    struct options last = {.spec.rules = *rules};

    while (rules->count && rules->items[rules->count - 1]->allow)
        rules->count--;
    if (rules->count == last.spec.rules.count)
        return;
    last.spec.rules.items += rules->count;
    last.spec.rules.count -= rules->count;

    struct rule_list fresh = options_without(pool, &last, before)->spec.rules;
    FOR_EACH (rule, fresh)
        APPEND(pool, rules, rule);
}

/* Whether `rules` put an allow from their `fresh` part ahead of an older deny that it opens. */
static bool overtakes(struct pool *pool, struct rule_list rules, struct rule_list fresh)
{
    struct rule_list passed = {.items = fresh.items};

    FOR_EACH (rule, rules) {
        if (passed.count < fresh.count && fresh.items[passed.count] == rule)
            passed.count++;
        else if (overridden(pool, (struct rule_list){.items = &rule, .count = 1}, passed).count)
            return true;
    }
    return false;
}

/* Naming one more host is a grant, as a mount is. Opening all, or what was denied, weakens. */
static bool rules_weaken(struct pool *pool, const struct options *flags,
                         const struct options *before)
{
    struct rule_list others = options_without(pool, before, flags)->spec.rules;

    FOR_EACH (rule, flags->spec.rules)
        if (rule->allow && is_everything(rule))
            return true;
    return overridden(pool, others, flags->spec.rules).count ||
           overtakes(pool, flags->spec.rules, options_without(pool, flags, before)->spec.rules);
}

static bool unlocks_mount(const struct spec *asked, const struct spec *had)
{
    FOR_EACH (mount, asked->mounts)
        FOR_EACH (earlier, had->mounts)
            if (earlier->read_only && !mount->read_only && !strcmp(earlier->host, mount->host))
                return true;
    return false;
}

/* Takes out of `flags` those that weaken what is there `before`, and returns them. */
static struct options *take_weakening(struct pool *pool, struct options *flags,
                                      const struct options *before)
{
    const struct spec *had = &before->spec, *asked = &flags->spec;
    struct options *taken = options_layer(pool, NULL, NULL);

    if (asked->share_home && !had->share_home) { /* with what it confirms */
        options_move(OPTION_ROW(spec.workspace), flags, taken);
        options_move(OPTION_ROW(spec.mounts), flags, taken);
    }
    if (unlocks_mount(asked, had))
        options_move(OPTION_ROW(spec.mounts), flags, taken);
    for (const struct option_row *row = option_rows; row->name; row++)
        if (row->traits & OPTION_LIFTS && *((bool *)flags + row->offset) &&
            !*((const bool *)before + row->offset))
            options_move(row, flags, taken);
    if (asked->workspace_mode == WORKSPACE_LIVE && had->workspace_mode == WORKSPACE_READ_ONLY)
        options_move(OPTION_ROW(spec.workspace_mode), flags, taken);
    if (had->rate_limit && (!asked->rate_limit || asked->rate_limit > had->rate_limit))
        options_move(OPTION_ROW(spec.rate_limit), flags, taken);
    if (asked->net > had->net)
        options_move(OPTION_ROW(spec.net), flags, taken);
    if (OPTION_GIVEN(taken, spec.net) && had->net == NET_MODE_NONE) /* these need a network */
        options_move(OPTION_ROW(spec.secrets), flags, taken);

    drop_repeated_allows(pool, flags, before);
    if (had->net == NET_MODE_NONE ? taken->spec.net : rules_weaken(pool, flags, before)) {
        options_move(OPTION_ROW(spec.rules), flags, taken);
        FOR_EACH (rule, taken->spec.rules)
            if (!rule->allow)
                APPEND(pool, &flags->spec.rules, rule);
    }
    return taken;
}

static struct layers add_flags(struct pool *pool, struct layers layers, const struct change *change)
{
    const struct options *before = resolve_below(pool, &layers, LAYER_UNTIL_STOP);
    struct options *flags = options_with_trait(pool, change->flags, OPTION_SANDBOX);
    const struct options *weakening = change->lasts ? NULL : take_weakening(pool, flags, before);
    const struct options *passing = options_without(pool, layers.of[LAYER_UNTIL_STOP], flags);

    /* A new deny means what it says, even where a stronger layer has allowed the same. */
    struct rule_list stronger = options_layer(pool, passing, layers.of[LAYER_LIVE])->spec.rules;
    struct rule_list denied =
        overridden(pool, options_without(pool, flags, before)->spec.rules, stronger);
    if (denied.count)
        layers = layers_add_live(pool, layers, denied, false);
    layers.of[LAYER_FLAGS] = options_layer(pool, layers.of[LAYER_FLAGS], flags);
    layers.of[LAYER_UNTIL_STOP] = options_layer(pool, passing, weakening);
    return layers;
}

struct layers layers_change(struct pool *pool, struct layers layers, const struct change *change)
{
    if (change->runner)
        layers.of[LAYER_RUNNER] = options_with_trait(pool, change->runner, OPTION_SANDBOX);
    if (change->config)
        layers.of[LAYER_CONFIG] = options_with_trait(pool, change->config, OPTION_SANDBOX);
    for (enum layer layer = LAYER_FLAGS; change->removed && layer < LAYERS; layer++)
        layers.of[layer] = options_without(pool, layers.of[layer], change->removed);

    /* A removal is remembered for as long as there is something to take it out of. */
    if (change->removed || layers.removed) {
        const struct options *removed = options_layer(pool, layers.removed, change->removed);
        const struct options *idle = options_subtract(pool, removed, layers.of[LAYER_RUNNER]);

        layers.removed =
            options_without(pool, removed, options_subtract(pool, idle, layers.of[LAYER_CONFIG]));
    }
    return change->flags ? add_flags(pool, layers, change) : layers;
}
