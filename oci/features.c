/* `features`, as the specification's features.md has it. */
#include <ctype.h>
#include <stdio.h>
#include <sys/capability.h>

#include "oci/oci.h"
#include "oci/plan.h"

static json_t *list(struct texts texts)
{
    return shape_write_list(&shape_text, &texts);
}

static json_t *capabilities(void)
{
    json_t *names = json_array();

    for (cap_value_t number = 0; number <= CAP_LAST_CAP; number++) {
        char *name = cap_to_name(number);

        for (char *at = name; *at; at++)
            *at = (char)toupper(*at);
        json_array_append_new(names, json_string(name));
        cap_free(name);
    }
    return names;
}

int oci_features(const struct invocation *invocation, struct error *err)
{
    json_t *linux_part =
        json_pack("{so so s{sb sb sb sb} s{sb} s{sb} s{sb} s{s{sb}}}", "namespaces",
                  list(TEXTS("cgroup", "ipc", "mount", "network", "pid", "user", "uts")),
                  "capabilities", capabilities(), "cgroup", "v1", false, "v2", true, "systemd",
                  true, "systemdUser", true, "seccomp", "enabled", true, "apparmor", "enabled",
                  false, "selinux", "enabled", false, "mountExtensions", "idmap", "enabled", false);
    json_auto_t *features = json_pack(
        "{ss ss so so so}", "ociVersionMin", "1.0.0", "ociVersionMax", OCI_VERSION, "hooks",
        list(TEXTS("prestart", "createRuntime", "createContainer", "poststart", "poststop")),
        "mountOptions", list(plan_mount_options(invocation->pool)), "linux", linux_part);

    (void)err;
    json_dumpf(features, stdout, JSON_INDENT(2));
    return puts("") < 0;
}
