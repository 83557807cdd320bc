#include "core/engines.h"

#include <fcntl.h>
#include <glob.h>
#include <jansson.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"

#define SETTINGS_MAX MIB

static const struct engine {
    const char *name, *program;
    const char *settings, *users_settings; /* patterns; the second is in XDG_CONFIG_HOME */
} engines[] = {
    {"Podman", "podman", "/etc/containers/containers.conf{,.d/*.conf}",
     "containers/containers.conf{,.d/*.conf}"},
    {"Docker", "dockerd", "/etc/docker/daemon.json", "docker/daemon.json"},
    {"containerd", "containerd", "/etc/containerd/{config,conf.d/*}.toml",
     "containerd/config.toml"},
};

static bool is_program(const char *path)
{
    struct stat file;

    return stat(path, &file) == 0 && S_ISREG(file.st_mode) && access(path, X_OK) == 0;
}

/* Podman calls a runtime with no PATH. */
static const char *find_program(struct pool *pool, const char *name)
{
    char *rest = pool_format(pool, "%s:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin",
                             getenv("PATH") ?: "");

    if (*name == '/')
        return is_program(name) ? name : NULL;
    for (const char *directory; (directory = strsep(&rest, ":"));) {
        const char *path = pool_format(pool, "%s/%s", directory, name);

        if (*directory == '/' && is_program(path))
            return path;
    }
    return NULL;
}

const char *engines_find_lower(struct pool *pool, struct error *err)
{
    const char *path = find_program(pool, "crun") ?: find_program(pool, "runc");

    if (!path)
        error_set(err, ENGINES_RUNTIME " needs crun or runc: install either");
    return path;
}

/* In TOML and JSON alike, the program is a string that ends in its name. Gives 1 if there is one.
 */
static int check_file(struct pool *pool, const char *path, struct error *err)
{
    char *text = pool_adopt(pool, file_read_text(AT_FDCWD, path, SETTINGS_MAX, err));
    json_error_t problem;
    json_auto_t *json = text ? json_loads(text, 0, &problem) : NULL;
    int found = 0;

    if (!text || !strstr(text, ENGINES_RUNTIME))
        return 0;
    if (!json && strstr(path, ".json"))
        return error_set(err, "%s is not JSON: line %d: %s", path, problem.line, problem.text);
    for (char *line; (line = strsep(&text, "\n"));) {
        line[strcspn(line, "#")] = '\0';
        for (const char *word; strsep(&line, "\"'") && (word = strsep(&line, "\"'"));) {
            const char *name = strrchr(word, '/');

            if (!text_equals(name ? name + 1 : word, ENGINES_RUNTIME))
                continue;
            if (!find_program(pool, word))
                return error_set(err, "%s names %s, which is not there", path, word);
            found = 1;
        }
    }
    return found;
}

static int check_engine(struct pool *pool, const struct engine *engine, struct error *err)
{
    const char *own = getenv("XDG_CONFIG_HOME");
    glob_t files = {0};
    int found = 0;

    glob(engine->settings, GLOB_BRACE, NULL, &files);
    own = own && *own ? own : pool_format(pool, "%s/.config", getenv("HOME") ?: "");
    glob(pool_format(pool, "%s/%s", own, engine->users_settings), GLOB_BRACE | GLOB_APPEND, NULL,
         &files);
    for (size_t i = 0; i < files.gl_pathc && found >= 0; i++)
        found = check_file(pool, files.gl_pathv[i], err) ?: found;
    globfree(&files);
    return found;
}

const char *engines_check(struct pool *pool, struct error *err)
{
    struct texts ready = {0}, others = {0};

    for (const struct engine *engine = engines; engine < engines + ARRAY_SIZE(engines); engine++) {
        int found = check_engine(pool, engine, err);

        if (found < 0)
            return NULL;
        if (found || find_program(pool, engine->program))
            APPEND(pool, found ? &ready : &others, engine->name);
    }
    if (!ready.count)
        return others.count
                   ? pool_format(pool, "engines.md says how to set up " ENGINES_RUNTIME " for:%s",
                                 texts_join(pool, others, " ", ""))
                   : "no container engine is installed, and none is needed";

    const char *lower = engines_find_lower(pool, err);
    if (!lower)
        return NULL;
    if (access("/sys/fs/cgroup/memory/tasks", F_OK) == 0)
        return AS_NULL(
            error_set(err, "with cgroup v1, an engine can neither count nor limit a container's "
                           "VM: boot with systemd.unified_cgroup_hierarchy=1"));
    return pool_format(pool, ENGINES_RUNTIME ", on %s, is set up for:%s", lower,
                       texts_join(pool, ready, " ", ""));
}
