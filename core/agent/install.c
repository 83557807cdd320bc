#include "core/agent/install.h"

#include <fcntl.h>

#include "base/certificates.h"
#include "base/file.h"
#include "base/paths.h"
#include "base/text.h"
#include "core/agent/npm.h"
#include "core/agent/texts.h"
#include "core/dockerfile/build.h"
#include "core/files.h"
#include "core/images.h"
#include "core/lock.h"
#include "core/script.h"
#include "image/layout.h"
#include "spec/state.h"

#define NOTES "runners" /* in the state: the registry of each image, and a lock for each runner */
#define NOTE_MAX (4 * KIB)
#define NODE_RELEASES "nodejs.org:443"
#define PASSWORD_VARIABLE "AGENTVM_NPM_PASSWORD" /* install.sh reads it */
#define FALLBACK_MARK "\nfallback "              /* and prints this */
#define NPM_CACHE_NAME "agentvm-npm-cache"
#define NPM_CACHE "/var/tmp/" NPM_CACHE_NAME

/* One installation into one sandbox. */
struct installer {
    struct caller *caller;
    const struct runner *runner;
    struct npm_settings npm;
};

static bool uses_node(const struct runner *runner)
{
    return runner->node || runner->packages.count;
}

/* The runner's name and a digest of how it is installed, on top of `base`. */
static const char *recipe_name(struct pool *pool, const struct runner *runner, const char *base)
{
    return launch_name_for(pool,
                           pool_format(pool, "%s %s %s %s/%s", base, runner->node ?: "",
                                       texts_join(pool, runner->packages, "", " "),
                                       texts_join(pool, runner->install, "", "\n"), runner->name));
}

static const char *mark_of(struct pool *pool, const struct runner *runner)
{
    return pool_format(pool, "runner-%s", recipe_name(pool, runner, ""));
}

int install_record(struct pool *pool, const char *sandbox, const struct runner *runner,
                   const char *registry, struct error *err)
{
    AUTO_CLOSE int dir = state_open(sandbox, err);

    return dir < 0 ? -1 : file_replace(dir, mark_of(pool, runner), registry, strlen(registry), err);
}

const char *install_recorded_registry(struct pool *pool, const char *sandbox,
                                      const struct runner *runner)
{
    struct error absent;
    AUTO_CLOSE int dir = state_open(sandbox, &absent);

    return dir < 0
               ? NULL
               : pool_adopt(pool, file_read(dir, mark_of(pool, runner), NOTE_MAX, NULL, &absent));
}

void install_allow_sources(struct pool *pool, struct options *options, const struct runner *runner,
                           const char *registry)
{
    struct error ignored;

    if (*registry)
        options_set(pool, options, options_find("allow"), registry, NULL, &ignored);
    if (uses_node(runner))
        options_set(pool, options, options_find("allow"), NODE_RELEASES, NULL, &ignored);
}

int install_launch_bare(struct caller *caller, struct lease *lease, const struct options *options,
                        const struct options *own, const char *image, struct error *err)
{
    struct options *chosen = launch_inherit(caller->pool, options);
    struct launch launch = {LAUNCH_THROWAWAY, .change = {.runner = own, .flags = chosen},
                            .root = image};

    if (options->spec.image)
        OPTION_SET(chosen, spec.image, options->spec.image);
    return launch_sandbox(caller, &launch, lease, err);
}

static void set_variable(const char *name, const char *value)
{
    if (value)
        setenv(name, value, true);
    else
        unsetenv(name);
}

/*
 * The registry's password is a secret like any other, so the supervisor takes it from our
 * environment. There it also finds the authorities by which to verify that one server.
 */
static int launch_for_npm(const struct installer *installer, struct lease *lease,
                          const struct options *options, const char *image, struct error *err)
{
    struct pool *pool = installer->caller->pool;
    const struct npm_settings *npm = &installer->npm;
    const char *trusted = getenv(CERTIFICATES_VARIABLE);
    struct options own = {0};

    install_allow_sources(pool, &own, installer->runner, npm->registry ?: "");
    if (!npm->login)
        return install_launch_bare(installer->caller, lease, options, &own, image, err);
    APPEND(pool, &own.spec.secrets,
           POOL_COPY(pool, (struct secret){npm->login->server, .name = PASSWORD_VARIABLE}));
    trusted = trusted ? pool_format(pool, "%s", trusted) : NULL;
    set_variable(PASSWORD_VARIABLE, npm->login->value);
    set_variable(CERTIFICATES_VARIABLE, npm->cafile ?: trusted);

    int result = install_launch_bare(installer->caller, lease, options, &own, image, err);
    set_variable(PASSWORD_VARIABLE, NULL);
    set_variable(CERTIFICATES_VARIABLE, trusted);
    return result;
}

/* Runs `script.text` after install.sh. */
static char *run_step(const struct installer *installer, const char *sandbox, struct script script,
                      struct error *err)
{
    script.text = pool_format(installer->caller->pool, "%s%s", text_install, script.text);
    script.display = SCRIPT_SHOWS_PROGRESS;
    return script_run(installer->caller, sandbox, &script, err);
}

static int provide_node(const struct installer *installer, const char *sandbox, struct error *err)
{
    const struct npm_settings *npm = &installer->npm;
    struct script script = {"take_authorities\nprovide_node \"$1\"\nconfigure_npm \"$2\"",
                            TEXTS(installer->runner->node ?: "0", npm->registry),
                            .input = npm->authorities};
    char *output = run_step(installer, sandbox, script, err);
    char *fallback = output ? strstr(output, FALLBACK_MARK) : NULL;

    if (fallback)
        caller_notice(installer->caller,
                      "nodejs.org was out of reach, or has no Node for this image, so it has its "
                      "distribution's: %.20s",
                      text_trim(fallback + strlen(FALLBACK_MARK)));
    return output ? 0 : -1;
}

/* `function` is install.sh's, with npm's flags. The runner's packages follow them. */
static int run_npm(const struct installer *installer, const char *sandbox, const char *function,
                   bool logs_in, struct error *err)
{
    const struct npm_login *login = logs_in ? installer->npm.login : NULL;
    struct pool *pool = installer->caller->pool;
    struct texts settings = TEXTS(installer->npm.registry ?: "", login ? login->key : "");
    struct script script = {
        pool_format(pool, "use_registry \"$1\" \"$2\"\nshift 2\n%s -- \"$@\"", function),
        .arguments = texts_concat(pool, settings, installer->runner->packages)};

    return !installer->runner->packages.count || run_step(installer, sandbox, script, err) ? 0 : -1;
}

static int run_own_lines(const struct installer *installer, const char *sandbox, struct error *err)
{
    const char *text = texts_join(installer->caller->pool, installer->runner->install, "", "\n");

    return run_step(installer, sandbox, (struct script){.text = text}, err) ? 0 : -1;
}

/* The host may have no npm, so it is the guest's that knows where packages come from. */
static const char *open_registry(const struct installer *installer, const char *sandbox,
                                 struct error *err)
{
    const struct script ask = {.text = "npm config get registry 2>/dev/null"};
    struct pool *pool = installer->caller->pool;
    struct options options = {0};

    if (installer->npm.registry)
        return installer->npm.registry;

    char *registry = run_step(installer, sandbox, ask, err);
    if (!registry || npm_check_guests_registry(registry, err) < 0 ||
        options_set(pool, &options, options_find("allow"), registry, NULL, err) < 0 ||
        !connection_call(pool, sandbox,
                         &(struct request){REQUEST_NET_ADD, .rules = options.spec.rules}, err))
        return NULL;
    return registry;
}

static int explain_failure(const struct installer *installer, const char *sandbox,
                           struct error *err)
{
    script_explain(
        installer->caller->pool, sandbox,
        installer->npm.withholds_login
            ? "npm's password stays out of guests, which works only with a registry at an https:// "
              "URL"
            : "mend what the lines above name and try again, or give an --image that has Node",
        err);
    return error_wrap(err, "cannot install %s", installer->runner->name);
}

static int begin(struct installer *installer, struct caller *caller, const struct runner *runner,
                 struct error *err)
{
    *installer = (struct installer){caller, .runner = runner};
    return uses_node(runner) ? npm_read_settings(caller->pool, &installer->npm, err) : 0;
}

static int copy_cache(const struct installer *installer, const char *from, const char *to,
                      struct error *err)
{
    struct caller *caller = installer->caller;

    /* Not every image has it, and the copy would then take its name. */
    if (!run_step(installer, to, (struct script){.text = "mkdir -p -m 1777 /var/tmp"}, err))
        return -1;

    AUTO_CLOSE int cache = paths_open_user(PATHS_CACHE, "", err);
    char *way =
        cache < 0 ? NULL : pool_adopt(caller->pool, paths_user(PATHS_CACHE, ".npm-XXXXXX", err));

    if (!way || !mkdtemp(way))
        return way ? error_errno(err, "cannot make a directory in the cache") : -1;

    int result = files_get(caller, from, NPM_CACHE, way, err)
                     ?: files_put(caller, to, pool_format(caller->pool, "%s/" NPM_CACHE_NAME, way),
                                  "/var/tmp", err);
    file_remove_tree(way, &(struct error){0});
    return result;
}

/* The agent's sandbox may not even use the password, with which it could publish. */
static int install_by_way_of_cache(const struct installer *installer, const char *sandbox,
                                   const struct options *options, const char *image,
                                   struct error *err)
{
    struct lease lease;

    if (launch_for_npm(installer, &lease, options, image, err) < 0)
        return -1;

    int result = provide_node(installer, lease.name, err)
        ?: run_npm(installer, lease.name, "download_packages --cache " NPM_CACHE, true, err)
        ?: copy_cache(installer, lease.name, sandbox, err);
    launch_release(&lease, &(struct error){0});
    if (result < 0)
        return -1;
    result =
        run_npm(installer, sandbox, "install_packages --offline --cache " NPM_CACHE, false, err);
    run_step(installer, sandbox, (struct script){.text = "rm -rf " NPM_CACHE}, &(struct error){0});
    return result;
}

int install_in_place(struct caller *caller, const char *sandbox, const struct runner *runner,
                     const struct options *options, const char *image, struct error *err)
{
    struct installer installer;

    caller_notice(caller, "installing %s in the sandbox %s", runner->name, sandbox);
    if (begin(&installer, caller, runner, err) < 0)
        return -1;

    bool needs_password = installer.npm.login && runner->packages.count;
    if ((uses_node(runner) && provide_node(&installer, sandbox, err) < 0) ||
        (needs_password ? install_by_way_of_cache(&installer, sandbox, options, image, err)
                        : run_npm(&installer, sandbox, "install_packages", false, err)) < 0 ||
        run_own_lines(&installer, sandbox, err) < 0)
        return explain_failure(&installer, sandbox, err);
    return 0;
}

/* Returns the registry. */
static const char *install_anew(const struct installer *installer, const char *sandbox,
                                struct error *err)
{
    const char *registry = "";

    if ((uses_node(installer->runner) && (provide_node(installer, sandbox, err) < 0 ||
                                          !(registry = open_registry(installer, sandbox, err)))) ||
        run_npm(installer, sandbox, "install_packages", true, err) < 0 ||
        run_own_lines(installer, sandbox, err) < 0)
        return AS_NULL(explain_failure(installer, sandbox, err));
    return registry;
}

/* Through a file with no name, so that only a whole export is imported and nothing is left. */
static int store_root(struct caller *caller, const char *sandbox, const char *image,
                      struct error *err)
{
    AUTO_CLOSE int cache = paths_open_user(PATHS_CACHE, "", err);
    const char *name = pool_format(caller->pool, ".export-%s", sandbox);

    if (cache < 0)
        return -1;

    AUTO_CLOSE int tar = openat(cache, name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (tar < 0 || unlinkat(cache, name, 0) < 0)
        return error_errno(err, "cannot make a file in the cache");
    if (files_export(caller, sandbox, tar, err) < 0)
        return -1;
    lseek(tar, 0, SEEK_SET);
    return images_import(caller, "-", tar, image, err) ? 0 : -1;
}

static int build(struct caller *caller, struct installation *installation,
                 const struct runner *runner, const struct options *options, const char *base,
                 struct error *err)
{
    struct installer installer;
    struct lease lease;

    caller_notice(caller, "installing %s as an image, for all projects", runner->name);
    if (begin(&installer, caller, runner, err) < 0 ||
        launch_for_npm(&installer, &lease, options, base, err) < 0)
        return -1;
    installation->registry = install_anew(&installer, lease.name, err);

    int result =
        installation->registry ? store_root(caller, lease.name, installation->image, err) : -1;
    launch_release(&lease, &(struct error){0});
    return result;
}

/* To open it would be to pull it. */
static bool is_stored(const char *image)
{
    struct error ignored;
    AUTO_FREE char *entry = store_entry(image, &ignored);
    AUTO_FREE char *path = entry ? store_path(STORE_USER, entry, &ignored) : NULL;

    return path && access(path, F_OK) == 0;
}

int install_image(struct caller *caller, struct installation *installation,
                  const struct runner *runner, const struct options *options, bool renew,
                  struct error *err)
{
    AUTO_CLOSE int notes = paths_open_user(PATHS_STATE, NOTES, err);
    __attribute__((cleanup(image_close))) struct image base = {.fd = -1};
    const char *reference = notes < 0 ? NULL : dockerfile_resolve_image(caller, options, err);
    const char *work = pool_format(caller->pool, "installation of %s", runner->name);

    if (!reference ||
        (installation->lock = lock_take(caller, notes, runner->name, work, err)) < 0 ||
        image_open(&base, reference, caller_is_silent(caller), err) < 0)
        return -1;

    const char *recipe = recipe_name(caller->pool, runner, base.digest);
    installation->image = pool_format(caller->pool, "localhost/agent:%s", recipe);
    installation->registry =
        pool_adopt(caller->pool, file_read(notes, recipe, NOTE_MAX, NULL, err));
    if (!renew && installation->registry && is_stored(installation->image))
        return 0;
    if (build(caller, installation, runner, options, base.digest, err) < 0)
        return -1;
    return file_replace(notes, recipe, installation->registry, strlen(installation->registry), err);
}

void installation_end(struct installation *installation)
{
    fd_close(&installation->lock);
}
