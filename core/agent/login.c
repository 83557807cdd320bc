#include "core/agent/login.h"

#include "core/agent/credentials.h"
#include "core/agent/install.h"
#include "core/config.h"
#include "core/script.h"

int login_begin(struct caller *caller, struct login *login, const char *name,
                const struct options *flags, struct texts arguments, struct error *err)
{
    AUTO_INSTALLATION struct installation installation = INSTALLATION_NONE;
    struct runner *runner = &login->runner;
    struct pool *pool = caller->pool;
    const struct config *own = NULL; /* the login is the user's, so no project's file counts */

    if (runner_load(pool, runner, name, err) < 0)
        return -1;
    if (!runner->login)
        return error_usage(err, "the runner %s has no login", name);
    if (!flags->no_config && !(own = config_read_own(pool, NULL, err)))
        return -1;

    const struct options *options = options_layer(pool, own ? &own->options : NULL, flags);
    caller->quiet = options->quiet;
    if (runner_needs_installing(runner) &&
        install_image(caller, &installation, runner, options, false, err) < 0)
        return -1;
    fd_close(&installation.lock);

    const struct options hosts = {.spec.rules = runner->options.spec.rules};
    login->command = (struct command){
        .argv = texts_concat(
            pool, TEXTS("/bin/sh", "-c", pool_format(pool, "cd && %s", runner->login), name),
            arguments)};
    return install_launch_bare(caller, &login->lease, options,
                               options_layer(pool, &hosts, &runner->login_options),
                               installation.image, err);
}

int login_finish(struct caller *caller, const struct login *login, struct error *err)
{
    const struct runner *runner = &login->runner;
    const struct script read = {.text = "cat ~/\"$1\" 2>/dev/null || :",
                                .arguments = TEXTS(runner->login_file)};
    char *content = script_run(caller, login->lease.name, &read, err);

    if (content && strlen(content) == SCRIPT_OUTPUT_MAX)
        return error_set(err, "~/%s is too large to be a login", runner->login_file);
    if (!content || credentials_store(runner, content, err) < 0)
        return -1;
    caller_notice(caller, "%s is logged in. The login stays on the host: guests get placeholders",
                  runner->name);
    return 0;
}
