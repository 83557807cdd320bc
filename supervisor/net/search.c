#include "supervisor/net/search.h"

#include <ctype.h>
#include <fcntl.h>
#include <resolv.h>

#include "base/file.h"
#include "base/text.h"

#define SETTINGS_MAX (64 * KIB)
#define BLANKS " \t\r"

static void set_domains(struct search *search, const char *list)
{
    AUTO_FREE char *words = must_format("%s", list);

    while (search->domain_count)
        free(search->domains[--search->domain_count]);
    for (char *rest = words, *word; (word = strsep(&rest, BLANKS));) {
        for (char *at = word; *at; at++)
            *at = (char)(*at == '.' && !at[1] ? '\0' : tolower(*at));
        if (!*word)
            continue;
        search->domains =
            must_realloc(search->domains, (search->domain_count + 1) * sizeof(*search->domains));
        search->domains[search->domain_count++] = must_format("%s", word);
    }
}

static void set_options(struct search *search, const char *list)
{
    AUTO_FREE char *words = must_format("%s", list);
    struct error ignored;
    uint64_t number;

    for (char *rest = words, *word; (word = strsep(&rest, BLANKS));)
        if (!strncmp(word, "ndots:", strlen("ndots:")) &&
            text_to_number(word + strlen("ndots:"), 0, UINT64_MAX, &number, &ignored) == 0)
            search->ndots = MIN(number, RES_MAXNDOTS);
}

/* Each source overrides those before it: the host's own name, the file's lines, the environment. */
void search_load(struct search *search)
{
    struct error missing;
    AUTO_FREE char *text =
        file_read(AT_FDCWD, search->file ?: _PATH_RESCONF, SETTINGS_MAX, NULL, &missing);
    char host[HOST_NAME_MAX + 1] = "";

    gethostname(host, sizeof(host));
    const char *dot = strchr(host, '.');
    set_domains(search, dot ? dot + 1 : "");
    search->ndots = 1;

    for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
        line[strcspn(line, "#;")] = '\0';

        const char *keyword = strsep(&line, BLANKS);
        if (line && (!strcmp(keyword, "search") || !strcmp(keyword, "domain")))
            set_domains(search, line);
        else if (line && !strcmp(keyword, "options"))
            set_options(search, line);
    }

    const char *local_domains = getenv("LOCALDOMAIN");
    if (local_domains)
        set_domains(search, local_domains);
    set_options(search, getenv("RES_OPTIONS") ?: "");
    if (search->is_off)
        set_domains(search, "");
}

/* A name with few dots is tried under the search domains first, and any other last. */
char *search_spelling(struct search *search, const char *name, size_t attempt)
{
    uint64_t dots = 0;

    for (const char *at = name; *at; at++)
        dots += *at == '.';

    size_t plain_attempt = dots >= search->ndots ? 0 : search->domain_count;
    if (attempt > search->domain_count)
        return NULL;
    if (attempt == plain_attempt)
        return must_format("%s", name);
    return must_format("%s.%s", name,
                       search->domains[attempt < plain_attempt ? attempt : attempt - 1]);
}
