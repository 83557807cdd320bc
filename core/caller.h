/*
 * Whoever asks for an operation: a front end, on a user's behalf. Operations never print and never
 * read a terminal. What they return lives in the caller's pool.
 */
#pragma once

#include "base/pool.h"

struct caller {
    struct pool *pool;
    bool quiet;
    bool reaps; /* a throwaway's supervisor may be its child, which saves a fork */
    /* All optional. The texts may be a guest's, and are not escaped. */
    void (*tell)(const char *line);
    void (*show)(const char *text, size_t size);     /* as it comes: output, or a file to approve */
    void (*progress)(const char *line, size_t size); /* it replaces the last, and 0 erases that */
    bool (*confirm)(const char *question);
    /* The letter that answers it, in lower case: 0 for none, '?' for more, and EOF at the end. */
    int (*ask)(const char *question);
};

/* Whether progress should be left unsaid, by helper programs too. */
static inline bool caller_is_silent(const struct caller *caller)
{
    return caller->quiet || !caller->tell;
}

/* A line that --quiet drops, and one that it does not. */
#define caller_notice(caller, ...) ((caller)->quiet ? (void)0 : caller_warn(caller, __VA_ARGS__))
#define caller_warn(caller, ...)                                                                   \
    ((caller)->tell ? (caller)->tell(pool_format((caller)->pool, __VA_ARGS__)) : (void)0)

static inline void caller_show(const struct caller *caller, const char *text)
{
    if (caller->show)
        caller->show(text, strlen(text));
}
