/* agentvm.conf: the user's own, and a project's, which a guest or a stranger may have written. */
#pragma once

#include "base/error.h"
#include "proto/json.h"

#define CONFIG_NAME "agentvm.conf"

struct config {
    char *path;
    char *text; /* NULL if there is no such file */
    json_t *options;
    json_t *reach; /* what its lines lead to on the host, which can change under the same text */
    const char *risky; /* the first key that is not harmless, or NULL */
};

/* `key` is in lower case, with hyphens. `value` is all that follows the separator. */
typedef int config_taker(void *context, const char *key, char *value, struct error *err);
/* Hands over each `key = value` of any text in this format. `path` is for errors. */
int config_parse(const char *text, const char *path, config_taker *take, void *context,
                 struct error *err);

/* The file in `directory`. In a user-wide file, a relative workspace is taken from `project`. */
int config_read(struct config *config, const char *directory, const char *project,
                struct error *err);
void config_free(struct config *config);
#define AUTO_CONFIG __attribute__((cleanup(config_free)))

/* The project's options over the user's. It asks for approval, or fails, where that is needed. */
json_t *config_load(const char *project, struct error *err);
