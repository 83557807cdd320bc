#include "cli/agent/install.h"

#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/file.h"
#include "base/log.h"
#include "base/paths.h"
#include "cli/agent/npm.h"
#include "cli/agent/script.h"
#include "cli/agent/texts.h"
#include "cli/plan.h"
#include "image/helper.h"
#include "image/layout.h"
#include "image/store.h"
#include "sdk/files.h"

#define NOTES "runners" /* in the state: the registry of each image, and a lock for each runner */
#define NOTE_MAX (4 * KIB)
#define NODE_RELEASES "nodejs.org:443"

/* The runner's name and a digest of how it is installed, on top of `base`. */
static char *recipe_name(const struct runner *runner, const char *base)
{
    AUTO_FREE char *packages = runner_join(runner, "package", "", " ");
    AUTO_FREE char *steps = runner_join(runner, "install", "", "\n");
    AUTO_FREE char *recipe =
        must_format("%s %s %s %s/%s", base, json_get_text(runner->keys, "node") ?: "", packages,
                    steps, runner->name);

    return launch_name_for(recipe);
}

int install_record(const char *sandbox, const struct runner *runner, const char *registry,
                   struct error *err)
{
    AUTO_FREE char *recipe = recipe_name(runner, "");
    AUTO_FREE char *name = must_format("runner-%s", recipe);
    AUTO_CLOSE int dir = record_open_dir(sandbox, err);

    return dir < 0 ? -1 : file_replace(dir, name, registry, strlen(registry), err);
}

char *install_recorded_registry(const char *sandbox, const struct runner *runner)
{
    struct error absent;
    AUTO_FREE char *recipe = recipe_name(runner, "");
    AUTO_FREE char *name = must_format("runner-%s", recipe);
    AUTO_CLOSE int dir = record_open_dir(sandbox, &absent);

    return dir < 0 ? NULL : file_read(dir, name, NOTE_MAX, NULL, &absent);
}

void install_allow_sources(json_t *options, const struct runner *runner, const char *registry)
{
    struct error ignored;

    if (*registry)
        options_set(options, options_find("allow"), registry, NULL, &ignored);
    if (json_object_get(runner->keys, "node"))
        options_set(options, options_find("allow"), NODE_RELEASES, NULL, &ignored);
}

int install_launch_bare(struct sandbox_handle *handle, const json_t *options, const json_t *own,
                        const char *image, struct error *err)
{
    static const char *const inherited[] = {
        "image", "cpus", "memory", "accel",       "kernel",     "without-landlock",
        "cold",  "net",  "rules",  "drop-preset", "rate-limit", "host-port",
    };
    json_auto_t *chosen = json_object();
    bool quiet = json_get_flag(options, "quiet");

    for (size_t i = 0; i < ARRAY_SIZE(inherited); i++)
        json_object_set(chosen, inherited[i], json_object_get(options, inherited[i]));
    json_object_set_new(chosen, "user", json_string("0"));

    json_auto_t *layered = options_layer(own, chosen);
    struct launch launch = {.mode = LAUNCH_THROWAWAY,
                            .options = layered,
                            .root = image,
                            .quiet = quiet,
                            .progress = quiet ? NULL : plan_show_progress};
    return launch_sandbox(&launch, handle, err);
}

/* Runs `script.text` after install.sh. */
static char *run_step(const char *sandbox, struct script script, struct error *err)
{
    AUTO_FREE char *whole = must_format("%s%s", text_install, script.text);

    script.text = whole;
    return script_run(sandbox, &script, err);
}

static bool uses_node(const struct runner *runner)
{
    return json_object_get(runner->keys, "node") || json_object_get(runner->keys, "package");
}

static int provide_node(const char *sandbox, const struct runner *runner,
                        const struct npm_settings *npm, bool quiet, struct error *err)
{
    AUTO_FREE char *text = must_format("take_authorities\nprovide_node %s\nconfigure_npm \"$1\"",
                                       json_get_text(runner->keys, "node") ?: "0");
    AUTO_FREE char *output =
        run_step(sandbox, (struct script){text, npm->registry, npm->authorities, !quiet}, err);

    return output ? 0 : -1;
}

static int install_runner(const char *sandbox, const struct runner *runner, bool quiet,
                          struct error *err)
{
    AUTO_FREE char *packages = runner_join(runner, "package", " '", "'");
    AUTO_FREE char *steps = runner_join(runner, "install", "", "\n");
    AUTO_FREE char *text =
        must_format("%s%s\n%s", *packages ? "install_packages" : "", packages, steps);
    AUTO_FREE char *output = run_step(sandbox, (struct script){text, .shows_output = !quiet}, err);

    return output ? 0 : -1;
}

/* The host may have no npm, so it is the guest's that knows where packages come from. */
static char *open_registry(const char *sandbox, const struct npm_settings *npm, struct error *err)
{
    const struct script ask = {.text = "npm config get registry 2>/dev/null"};
    AUTO_FREE char *answer = npm->registry ? NULL : run_step(sandbox, ask, err);
    json_auto_t *options = json_object();

    if (!npm->registry && (!answer || npm_check_guests_registry(answer, err) < 0))
        return NULL;
    if (options_set(options, options_find("allow"), npm->registry ?: answer, NULL, err) < 0)
        return NULL;

    json_auto_t *done = connection_call(
        sandbox,
        json_pack("{sssO}", "request", "net-add", "rules", json_object_get(options, "rules")), err);
    return done ? must_format("%s", npm->registry ?: answer) : NULL;
}

static int explain_failure(const char *sandbox, const struct runner *runner, struct error *err)
{
    struct error ignored;
    json_auto_t *answer =
        connection_call(sandbox, json_pack("{ss}", "request", "net-denials"), &ignored);
    const json_t *denials = json_object_get(answer, "denials");
    const char *rule =
        json_get_text(json_array_get(denials, json_array_size(denials) - 1), "allow");
    AUTO_FREE char *reason = must_format("%s", err->text);

    if (rule)
        return error_set(err,
                         "cannot install %s: %s, and the firewall refused a connection: try again "
                         "with --allow %s",
                         runner->name, reason, rule);
    return error_set(err,
                     "cannot install %s: %s: mend what the lines above name and try again, or give "
                     "an --image that has Node",
                     runner->name, reason);
}

/* Returns the registry. */
static char *install_into(const char *sandbox, const struct runner *runner, bool opens_registry,
                          bool quiet, struct error *err)
{
    AUTO_NPM_SETTINGS struct npm_settings npm = {0};
    char *registry = NULL;

    if (uses_node(runner) && npm_read_settings(&npm, err) < 0)
        return NULL;
    if (!uses_node(runner) || provide_node(sandbox, runner, &npm, quiet, err) == 0)
        registry =
            uses_node(runner) && opens_registry ? open_registry(sandbox, &npm, err) : must_alloc(1);
    if (registry && install_runner(sandbox, runner, quiet, err) == 0)
        return registry;
    free(registry);
    explain_failure(sandbox, runner, err);
    return NULL;
}

int install_in_place(const char *sandbox, const struct runner *runner, bool quiet,
                     struct error *err)
{
    if (!quiet)
        log_line("installing %s in the sandbox %s", runner->name, sandbox);

    AUTO_FREE char *registry = install_into(sandbox, runner, false, quiet, err);
    return registry ? 0 : -1;
}

/* Through a file with no name, so that only a whole export is imported and nothing is left. */
static int store_root(const char *sandbox, const char *image, bool quiet, struct error *err)
{
    AUTO_CLOSE int cache = paths_open_user(PATHS_CACHE, "", err);
    AUTO_FREE char *name = must_format(".export-%s", sandbox);

    if (cache < 0)
        return -1;

    AUTO_CLOSE int tar = openat(cache, name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (tar < 0 || unlinkat(cache, name, 0) < 0)
        return error_errno(err, "cannot make a file in the cache");
    if (files_export(sandbox, tar, err) < 0)
        return -1;
    lseek(tar, 0, SEEK_SET);

    json_auto_t *stored = helper_run((const char *[]){"import", "-", image, NULL}, tar, quiet, err);
    return stored ? 0 : -1;
}

static int build(struct installation *installation, const struct runner *runner,
                 const json_t *options, const char *base, struct error *err)
{
    bool quiet = json_get_flag(options, "quiet");
    json_auto_t *own = json_object();
    struct sandbox_handle handle;

    if (!quiet)
        log_line("installing %s as an image, for all projects", runner->name);
    install_allow_sources(own, runner, "");
    if (install_launch_bare(&handle, options, own, base, err) < 0)
        return -1;
    free(installation->registry);
    installation->registry = install_into(handle.name, runner, true, quiet, err);

    int result =
        installation->registry ? store_root(handle.name, installation->image, quiet, err) : -1;
    launch_release(&handle);
    return result;
}

static int take_lock(int notes, const struct runner *runner, bool quiet, struct error *err)
{
    AUTO_FREE char *name = must_format("%s.lock", runner->name);
    AUTO_CLOSE int lock = openat(notes, name, O_RDWR | O_CREAT | O_CLOEXEC, 0600);

    if (lock >= 0 && flock(lock, LOCK_EX | LOCK_NB) < 0 && !quiet)
        log_line("waiting for another installation of %s", runner->name);
    if (lock < 0 || flock(lock, LOCK_EX) < 0)
        return error_errno(err, "cannot lock %s", name);
    return fd_take(&lock);
}

/* To open it would be to pull it. */
static bool is_stored(const char *image)
{
    struct error ignored;
    AUTO_FREE char *entry = store_entry(image, &ignored);
    AUTO_FREE char *path = entry ? store_path(STORE_USER, entry, &ignored) : NULL;

    return path && access(path, F_OK) == 0;
}

int install_image(struct installation *installation, const struct runner *runner,
                  const json_t *options, bool renew, struct error *err)
{
    AUTO_CLOSE int notes = paths_open_user(PATHS_STATE, NOTES, err);
    bool quiet = json_get_flag(options, "quiet");
    __attribute__((cleanup(image_close))) struct image base = {.fd = -1};

    if (notes < 0 || (installation->lock = take_lock(notes, runner, quiet, err)) < 0 ||
        image_open(&base, json_get_text(options, "image") ?: "base", quiet, err) < 0)
        return -1;

    AUTO_FREE char *recipe = recipe_name(runner, base.digest);
    installation->image = must_format("localhost/agent:%s", recipe);
    installation->registry = file_read(notes, recipe, NOTE_MAX, NULL, err);
    if (!renew && installation->registry && is_stored(installation->image))
        return 0;
    if (build(installation, runner, options, base.digest, err) < 0)
        return -1;
    return file_replace(notes, recipe, installation->registry, strlen(installation->registry), err);
}

void installation_free(struct installation *installation)
{
    free(installation->image);
    free(installation->registry);
    fd_close(&installation->lock);
    *installation = INSTALLATION_NONE;
}
