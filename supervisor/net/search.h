/*
 * The spellings under which the host looks for a name, from the search domains and `ndots` of
 * resolv.conf(5). c-ares reads them too, but since 1.22 does not tell them, and libc tells only
 * six.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct search {
    const char
        *file;   /* set in a container: its engine's, which replaces all of the host's settings */
    bool is_off; /* the guest tries the spellings itself */
    char **domains;
    size_t domain_count;
    uint64_t ndots;
};

/* Reads the settings, or reads them again. */
void search_load(struct search *search);

/* The name to ask for at that attempt, from 0, for the caller to free. NULL after the last. */
char *search_spelling(struct search *search, const char *name, size_t attempt);
