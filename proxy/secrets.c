/*
 * A secret goes only in headers that carry credentials. Servers store or echo many others, and
 * bodies and URLs too, from where the guest could read the secret back.
 */
#include "proxy/secrets.h"

#include <fnmatch.h>
#include <openssl/evp.h>
#include <string.h>

#include "base/base64.h"
#include "proto/json.h"

#define BASIC "Basic "

static const char *const credential_headers[] = {
    "authorization",  "*api-key",      "*apikey",   "x-auth-token", "x-auth-key",
    "x-access-token", "private-token", "job-token", "deploy-token", "x-vault-token",
};

static const json_t *secrets;

void secrets_load(json_t *entries)
{
    secrets = json_incref(entries);
}

static bool is_for(const json_t *secret, const struct proxy_connection *server)
{
    json_int_t port = json_get_number(secret, "port");

    return !strcmp(json_get_text(secret, "host"), server->host) && (!port || port == server->port);
}

/* Replaces one placeholder of each secret at most, which bounds the result. */
static bool substitute(char **text, const struct proxy_connection *server)
{
    bool changed = false;

    for (size_t i = 0; i < json_array_size(secrets); i++) {
        const json_t *secret = json_array_get(secrets, i);
        const char *placeholder = json_get_text(secret, "placeholder");
        const char *at = is_for(secret, server) ? strstr(*text, placeholder) : NULL;

        if (at) {
            AUTO_FREE char *old = *text;

            *text = must_format("%.*s%s%s", (int)(at - old), old, json_get_text(secret, "value"),
                                at + strlen(placeholder));
            changed = true;
        }
    }
    return changed;
}

/* RFC 7617: the user and the password, either of which may be the secret, are in base64. */
static void substitute_in_basic(char **value, const struct proxy_connection *server)
{
    const char *encoded = *value + strlen(BASIC);
    AUTO_FREE char *plain = must_alloc(strlen(encoded) + 1);

    if (EVP_DecodeBlock((unsigned char *)plain, (const unsigned char *)encoded,
                        (int)strlen(encoded)) > 0 &&
        substitute(&plain, server)) {
        AUTO_FREE char *again = base64_encode(plain, strlen(plain));

        free(*value);
        *value = must_format(BASIC "%s", again);
    }
}

static bool carries_credentials(const char *name)
{
    for (size_t i = 0; i < ARRAY_SIZE(credential_headers); i++)
        if (fnmatch(credential_headers[i], name, FNM_CASEFOLD) == 0)
            return true;
    return false;
}

void secrets_fill_header(struct buffer *out, const struct proxy_connection *server,
                         const char *name, const char *value)
{
    AUTO_FREE char *filled = must_format("%s", value);

    if (carries_credentials(name) && !substitute(&filled, server) &&
        !strncasecmp(filled, BASIC, strlen(BASIC)))
        substitute_in_basic(&filled, server);
    buffer_append(out, filled, strlen(filled));
}
