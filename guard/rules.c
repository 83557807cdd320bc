/*
 * Paths that are hidden or held back. A pattern is followed one component at a time, as the set of
 * positions in it that the path so far can have reached. A directory may move freely if that set is
 * the same at both ends; otherwise what is in it decides.
 */
#include <ctype.h>
#include <fcntl.h>
#include <fnmatch.h>

#include "base/log.h"
#include "guard/private.h"

#define COMPONENTS_MAX 62 /* a position is a bit, and the top one is MATCHED */
#define MATCHED BIT(63)
#define DEPTH_MAX 64 /* of a search, which holds a descriptor for each level */
#define GLOB_CHARACTERS "*?[\\"

/* Packages bring their authors' settings along by the hundred, and nobody opens an editor there. */
#define PACKAGES "node_modules"

struct progress {
    uint64_t positions;
    bool by_name; /* the last step matched a component that is not "**" */
};

static uint64_t mark_of(const char pair[2])
{
    return BIT((tolower((unsigned char)pair[0]) * 7 + tolower((unsigned char)pair[1])) % 64);
}

/* For each name in the path, a bit from its first two characters, and one from its last two. */
static uint64_t marks_of_path(const char *path)
{
    uint64_t marks = 0;

    for (const char *slash = path, *end; *slash; slash = end) {
        end = strchrnul(slash + 1, '/');
        if (end - slash > 2)
            marks |= mark_of(slash + 1) | mark_of(end - 2);
    }
    return marks;
}

static uint64_t mark_if_plain(const char pair[2])
{
    for (int i = 0; i < 2; i++)
        if (!isascii(pair[i]) || strchr(GLOB_CHARACTERS "]", pair[i]))
            return 0;
    return mark_of(pair);
}

/* The bits that every name has which matches that component. */
static uint64_t marks_of_glob(const char *component)
{
    size_t length = strlen(component);

    return length < 2 ? 0 : mark_if_plain(component) | mark_if_plain(component + length - 2);
}

int guard_add_rule(struct guard *guard, enum guard_effect effect, const char *directory,
                   const char *glob)
{
    AUTO_FREE char *pattern = must_alloc(2 * strlen(directory) + strlen(glob) + 2);
    char *end = pattern;

    for (; *directory; *end++ = *directory++)
        if (strchr(GLOB_CHARACTERS, *directory))
            *end++ = '\\';
    if (*glob && *glob != '/')
        *end++ = '/';
    memcpy(end, glob, strlen(glob) + 1);

    for (unsigned i = 0; i < guard->rule_count; i++)
        if (guard->rules[i].effect == effect && !strcmp(guard->rules[i].pattern, pattern))
            return 0;
    if (guard->rule_count == GUARD_RULES_MAX)
        return -ENOSPC;

    size_t size = strlen(pattern) + 1;
    char **components = must_alloc((COMPONENTS_MAX + 1) * sizeof(char *) + size);
    char *rest = memcpy(components + COMPONENTS_MAX + 1, pattern, size);
    unsigned count = 0;
    uint64_t any_depth = 0, globs = 0, marks = 0;

    for (char *name; (name = strsep(&rest, "/"));) {
        if (count == COMPONENTS_MAX || size > PATH_MAX) {
            free(components);
            return -ENAMETOOLONG;
        }
        if (!*name || !strcmp(name, "."))
            continue;
        any_depth |= strcmp(name, "**") ? 0 : BIT(count);
        globs |= strpbrk(name, GLOB_CHARACTERS) ? BIT(count) : 0;
        components[count++] = name;
    }
    /* The first name behind a leading "**", which a link on the way has too. */
    if (count > 1 && !strcmp(components[0], "**"))
        marks = marks_of_glob(components[1]);
    guard->rules[guard->rule_count++] = (struct guard_rule){
        effect, must_format("%s", pattern), components, any_depth, globs, marks};
    guard->hides |= effect == GUARD_HIDDEN;
    return 0;
}

void guard_free(struct guard *guard)
{
    while (guard->rule_count--) {
        free(guard->rules[guard->rule_count].pattern);
        free(guard->rules[guard->rule_count].components);
    }
    guard->rule_count = 0;
    guard->hides = guard->autorun = false;
}

static uint64_t reach(const struct guard_rule *rule, unsigned position)
{
    uint64_t positions = 0;

    while (rule->any_depth & BIT(position))
        positions |= BIT(position++);
    return positions | (rule->components[position] ? BIT(position) : MATCHED);
}

static struct progress step(const struct guard_rule *rule, uint64_t positions, const char *name)
{
    struct progress next = {positions & MATCHED, false};

    for (positions &= ~MATCHED; positions; positions &= positions - 1) {
        unsigned position = (unsigned)__builtin_ctzll(positions);
        const char *component = rule->components[position];

        if (rule->any_depth & BIT(position)) {
            if (rule->effect != GUARD_AUTORUN || strcmp(name, PACKAGES) != 0)
                next.positions |= reach(rule, position);
        } else if (rule->globs & BIT(position) ? !fnmatch(component, name, FNM_CASEFOLD)
                                               : is_named(name, component)) {
            next.positions |= reach(rule, position + 1);
            next.by_name = true;
        }
    }
    return next;
}

static struct progress follow(const struct guard_rule *rule, const struct guard_path *path)
{
    struct progress progress = {reach(rule, 0), false};
    const char *root_end = path->text + path_root_length(path);
    char name[NAME_MAX + 1];

    for (const char *at = path->text; *at && progress.positions;) {
        at++;

        size_t length = (size_t)(strchrnul(at, '/') - at);

        *(char *)mempcpy(name, at, MIN(length, NAME_MAX)) = '\0';
        at += length;

        struct progress next = step(rule, progress.positions, name);
        /* What the user shares by name is not covered by a rule for a directory around it. */
        if (at <= root_end && rule->effect != GUARD_HOOKED)
            next.positions &= ~MATCHED;
        if (at > root_end || rule->effect != GUARD_AUTORUN || next.positions)
            progress = next;
    }
    return progress;
}

bool guard_covers(const struct guard *guard, enum guard_effect effect,
                  const struct guard_path *path)
{
    for (unsigned i = 0; i < guard->rule_count; i++)
        if (guard->rules[i].effect == effect && follow(&guard->rules[i], path).positions & MATCHED)
            return true;
    return false;
}

static int refuse(const struct guard_rule *rule, const struct guard_path *path)
{
    if (rule->effect != GUARD_HIDDEN)
        return -EXDEV;
    log_limited("refused %.1024s, because %.256s is hidden", path->text, rule->pattern);
    return -EPERM;
}

/* A link on the way to a covered path could lead that path anywhere. */
static bool offends(const struct guard_rule *rule, struct progress progress, mode_t type)
{
    if (progress.positions & MATCHED)
        return rule->effect == GUARD_HIDDEN || !S_ISDIR(type);
    return S_ISLNK(type) && progress.by_name;
}

int rules_check_place(const struct guard *guard, const struct guard_path *path, mode_t type)
{
    for (const struct guard_rule *rule = guard->rules; rule < guard->rules + guard->rule_count;
         rule++)
        if (rule->effect == GUARD_HIDDEN && offends(rule, follow(rule, path), type))
            return refuse(rule, path);
    return 0;
}

static bool holds_in(const struct guard_rule *rule, const struct guard_root *root)
{
    return rule->effect == GUARD_HOOKED || (rule->effect == GUARD_AUTORUN && !root->is_own);
}

bool rules_hold(const struct guard *guard, const struct guard_path *path, mode_t type)
{
    uint64_t marks = marks_of_path(path->text);

    for (const struct guard_rule *rule = guard->rules; rule < guard->rules + guard->rule_count;
         rule++)
        if (holds_in(rule, path->root) && !(rule->marks & ~marks) &&
            offends(rule, follow(rule, path), type))
            return true;
    return false;
}

struct search {
    const struct guard_rule *rule;
    unsigned inspected, depth;
};

/* Whether something in the directory offends at either end of its move, or that cannot be told. */
static bool holds_offence(struct search *search, int parent, const char *directory, uint64_t here,
                          uint64_t there)
{
    if (here == there && !(here & MATCHED))
        return false;

    AUTO_CLOSE_LISTING DIR *listing = listing_open(parent, directory);
    const char *name;
    mode_t type;
    int result;

    if (!listing || ++search->depth > DEPTH_MAX)
        return true;
    while ((result = listing_next(listing, &name, &type)) > 0) {
        struct progress from = step(search->rule, here, name), to = step(search->rule, there, name);

        if (++search->inspected > GUARD_INSPECTED_MAX || offends(search->rule, from, type) ||
            offends(search->rule, to, type) ||
            (S_ISDIR(type) &&
             holds_offence(search, dirfd(listing), name, from.positions, to.positions)))
            return true;
    }
    search->depth--;
    return result < 0;
}

int rules_check_move(const struct guard *guard, const struct guard_path *from,
                     const struct guard_path *to, mode_t type)
{
    for (unsigned i = 0; i < guard->rule_count; i++) {
        struct search search = {.rule = &guard->rules[i]};
        bool hides = search.rule->effect == GUARD_HIDDEN;

        if (!hides && !(S_ISDIR(type) && holds_in(search.rule, from->root)))
            continue;

        struct progress here = follow(search.rule, from), there = follow(search.rule, to);
        /* One .vscode must not take the place of another. */
        if (!hides && there.by_name && here.positions == there.positions)
            here.positions = 0;
        if (offends(search.rule, there, type))
            return refuse(search.rule, to);
        if (offends(search.rule, here, type) ||
            (S_ISDIR(type) && holds_offence(&search, from->root->fd, guard_path_relative(from),
                                            here.positions, there.positions)))
            return refuse(search.rule, from);
    }
    return 0;
}
