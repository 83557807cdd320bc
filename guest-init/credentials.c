/* The image's own store of certificates is left alone, so that its packages can still update it. */
#include "guest-init/credentials.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "base/certificates.h"
#include "base/fd.h"
#include "base/file.h"
#include "guest-init/root.h"
#include "guest-init/scaffold.h"
#include "proto/credentials.h"
#include "proto/json.h"

#define BUNDLE_MAX (16 * MIB)

static char *read_system_bundle(void)
{
    const char *path = certificates_of_system();
    struct error unreadable;

    return path ? file_read(AT_FDCWD, path, BUNDLE_MAX, NULL, &unreadable) : NULL;
}

static int write_public(const char *path, const char *text, struct error *err)
{
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);

    if (fd < 0 || fd_write_all(fd, text, strlen(text)) < 0)
        return error_errno(err, "cannot write %s", path);
    return 0;
}

static int trust(const char *authority, struct error *err)
{
    AUTO_FREE char *system = read_system_bundle();
    AUTO_FREE char *bundle = must_format("%s%s", authority, system ?: "");

    if (write_public(CREDENTIALS_AUTHORITY, authority, err) < 0)
        return -1;
    return write_public(CREDENTIALS_BUNDLE, bundle, err);
}

int credentials_provide(const json_t *network, struct error *err)
{
    const char *authority = json_get_text(network, "authority");
    const char *known_hosts = json_get_text(network, "known-hosts");

    if ((authority || known_hosts) && root_make_dir(AT_FDCWD, CREDENTIALS_DIR, err) < 0)
        return -1;
    if (authority && trust(authority, err) < 0)
        return -1;
    return known_hosts ? scaffold_write(SCAFFOLD_KNOWN_HOSTS, known_hosts, err) : 0;
}

/* A guest can do without, so no failure here stops its start. */
void credentials_provide_identity(const char *settings, bool may_edit)
{
    struct error err;

    if (settings && *settings && root_make_dir(AT_FDCWD, CREDENTIALS_DIR, &err) == 0 &&
        write_public(CREDENTIALS_GIT_IDENTITY, settings, &err) == 0 && may_edit)
        scaffold_include_git_identity();
}
