#include "guest-init/user.h"

#include <grp.h>
#include <pwd.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"

#define NOT_A_NUMBER UINT32_MAX

static uint32_t id_in(const char *name)
{
    struct error ignored;
    uint64_t id;

    return text_to_number(name, 0, NOT_A_NUMBER - 1, &id, &ignored) < 0 ? NOT_A_NUMBER
                                                                        : (uint32_t)id;
}

static void read_account(struct user *user, const char *name)
{
    FILE *file = fopen("/etc/passwd", "re");

    if (!file)
        return;
    for (const struct passwd *entry; (entry = fgetpwent(file));) {
        if (user->uid == NOT_A_NUMBER ? strcmp(entry->pw_name, name) != 0
                                      : entry->pw_uid != user->uid)
            continue;
        user->uid = entry->pw_uid;
        user->gid = entry->pw_gid;
        snprintf(user->name, sizeof(user->name), "%s", entry->pw_name);
        if (*entry->pw_dir)
            snprintf(user->home, sizeof(user->home), "%s", entry->pw_dir);
        if (*entry->pw_shell)
            snprintf(user->shell, sizeof(user->shell), "%s", entry->pw_shell);
        break;
    }
    fclose(file);
}

/* A group that is named replaces all of the account's own, as the OCI image specification says. */
static void read_groups(struct user *user, const char *group)
{
    FILE *file = fopen("/etc/group", "re");

    if (!file)
        return;
    for (const struct group *entry; (entry = fgetgrent(file));) {
        if (group && user->gid == NOT_A_NUMBER && strcmp(entry->gr_name, group) == 0)
            user->gid = entry->gr_gid;
        for (char **member = entry->gr_mem; !group && *member; member++)
            if (strcmp(*member, user->name) == 0 && user->group_count < USER_GROUPS_MAX - 1)
                user->groups[user->group_count++] = entry->gr_gid;
    }
    fclose(file);
}

int user_find(struct user *user, const char *text, struct error *err)
{
    AUTO_FREE char *name = must_format("%s", text ? text : "");
    char *group = name;

    strsep(&group, ":");
    *user = (struct user){.uid = *name && strcmp(name, "root") != 0 ? id_in(name) : 0,
                          .home = "/",
                          .shell = "/bin/sh"};
    read_account(user, name);
    if (user->uid == NOT_A_NUMBER)
        return error_set(err, "the guest has no user named %s", name);
    if (group)
        user->gid = id_in(group);
    read_groups(user, group);
    if (user->gid == NOT_A_NUMBER)
        return error_set(err, "the guest has no group named %s", group);
    user->groups[user->group_count++] = user->gid;
    return 0;
}
