#include "guest-init/environment.h"

#include <string.h>
#include <unistd.h>

#include "proto/json.h"

#define DEFAULT_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

static json_t *pair_of(const char *name, const char *value)
{
    return json_from_bytes(must_format("%s=%s", name, value));
}

/* Through an object, in which a later value of a name replaces the earlier: putenv is quadratic. */
void environment_set(const json_t *request, const struct user *user)
{
    json_t *pairs = json_pack("[s o]", "PATH=" DEFAULT_PATH, pair_of("HOME", user->home));
    json_t *by_name = json_object(), *pair;
    const char *name;
    size_t i;

    if (*user->name)
        json_array_extend(pairs,
                          json_pack("[ooo]", pair_of("USER", user->name),
                                    pair_of("LOGNAME", user->name), pair_of("SHELL", user->shell)));
    json_array_extend(pairs, json_object_get(request, "env"));
    json_array_foreach (pairs, i, pair)
        json_object_setn(by_name, json_string_value(pair), strcspn(json_string_value(pair), "="),
                         pair);
    pairs = json_array();
    json_object_foreach (by_name, name, pair)
        json_array_append(pairs, pair);
    environ = json_to_vector(pairs);
}
