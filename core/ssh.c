#include "core/ssh.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <sys/file.h>

#include "base/embed.h"
#include "base/file.h"
#include "base/paths.h"
#include "base/program.h"
#include "base/text.h"
#include "core/launch.h"
#include "core/sandboxes.h"
#include "core/script.h"

#define KEYS "ssh" /* in the state directory */
#define KEY "key"
#define PUBLIC_KEY_MAX (4 * KIB)

EMBED(ssh_script, "core/ssh.sh");
extern const char ssh_script[];

/* Returns the private key's path. ssh-keygen writes the public one last. */
static const char *provide_key(struct pool *pool, struct error *err)
{
    AUTO_CLOSE int dir = paths_open_user(PATHS_STATE, KEYS, err);
    const char *path =
        pool_adopt(pool, dir < 0 ? NULL : paths_user(PATHS_STATE, KEYS "/" KEY, err));

    if (!path)
        return NULL;
    flock(dir, LOCK_EX);
    if (faccessat(dir, KEY, F_OK, 0) == 0 && faccessat(dir, KEY ".pub", F_OK, 0) == 0)
        return path;
    unlinkat(dir, KEY, 0);

    AUTO_CLOSE int output =
        program_run(&(struct program){.argv = WORDS("ssh-keygen", "-q", "-t", "ed25519", "-N", "",
                                                    "-C", "agentvm-kvm", "-f", path)},
                    err);
    return output < 0 ? AS_NULL(error_wrap(err, "cannot make a key with OpenSSH's ssh-keygen"))
                      : path;
}

static const char *replace(struct pool *pool, const char *text, char character, const char *with)
{
    struct texts parts = {0};

    for (char *rest = pool_format(pool, "%s", text); rest;)
        APPEND(pool, &parts, strsep(&rest, (char[]){character, '\0'}));
    return texts_join(pool, parts, with, "") + strlen(with);
}

/* An editor may start ssh with another environment, in which the sandbox would not be found. */
static const char *proxy_command(struct pool *pool, const char *sandbox, struct error *err)
{
    const char *program = pool_adopt(pool, realpath("/proc/self/exe", NULL));
    struct texts variables = TEXTS("AGENTVM_HOME", "XDG_STATE_HOME", "XDG_DATA_HOME");
    struct texts words = TEXTS("env"), quoted = {0};

    if (!program)
        return AS_NULL(error_errno(err, "cannot find this program"));
    FOR_EACH (name, variables)
        if (*(getenv(name) ?: ""))
            APPEND(pool, &words,
                   pool_format(pool, "%s=%s", name,
                               (char *)pool_adopt(pool, paths_resolve(getenv(name)))));
    words = texts_concat(pool, words, TEXTS(program, "ssh-proxy", "--name", sandbox));
    FOR_EACH (word, words)
        APPEND(pool, &quoted,
               fnmatch("*[!-a-zA-Z0-9_=./]*", word, 0) == 0
                   ? pool_format(pool, "'%s'", replace(pool, word, '\'', "'\\''"))
                   : word);
    return texts_join(pool, quoted, " ", "") + 1;
}

/* sshd knows users only by name. */
static const char *user_of(struct pool *pool, const struct spec *spec)
{
    const char *user = spec->user ?: "";
    const char *name = pool_format(pool, "%.*s", (int)strcspn(user, ":"), user);

    return fnmatch("[a-zA-Z_]*([-a-zA-Z0-9_.])", name, FNM_EXTMATCH) == 0 ? name : "root";
}

const char *ssh_entry(struct pool *pool, const char *sandbox, struct error *err)
{
    const struct record *record = sandboxes_record(pool, sandbox, err);
    const char *key = record ? provide_key(pool, err) : NULL;
    const char *command = key ? proxy_command(pool, sandbox, err) : NULL;

    if (!command)
        return NULL;
    if (strpbrk(command, "\r\n") || strpbrk(key, "\r\n\"\\$"))
        return AS_NULL(
            error_set(err, "ssh's settings cannot hold the path of %s or of this program", key));
    return pool_format(pool,
                       "Host %s.agentvm\n"
                       "    ProxyCommand %s\n"
                       "    User %s\n"
                       "    IdentityFile \"%s\"\n"
                       "    IdentitiesOnly yes\n"
                       "    IdentityAgent none\n"
                       "    PreferredAuthentications publickey\n"
                       "    ForwardAgent no\n"
                       "    ForwardX11 no\n"
                       "    StrictHostKeyChecking no\n"
                       "    UserKnownHostsFile /dev/null\n"
                       "    LogLevel ERROR\n",
                       sandbox, replace(pool, command, '%', "%%"),
                       user_of(pool, record_spec(pool, record)), replace(pool, key, '%', "%%"));
}

int ssh_prepare(struct caller *caller, const char *sandbox, struct command *command,
                struct error *err)
{
    struct pool *pool = caller->pool;
    const struct record *record = sandboxes_record(pool, sandbox, err);
    const char *key = record ? provide_key(pool, err) : NULL;
    char *public = key ? pool_adopt(pool, file_read_text(AT_FDCWD, pool_format(pool, "%s.pub", key),
                                                         PUBLIC_KEY_MAX, err))
                       : NULL;

    if (!public || (record->kept && launch_start(caller, sandbox, err) < 0))
        return -1;
    *command =
        (struct command){script_argv(pool, ssh_script, TEXTS(text_trim(public))), .user = "0"};
    return 0;
}
