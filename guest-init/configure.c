#include "guest-init/configure.h"

#include <fcntl.h>
#include <linux/random.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/fd.h"
#include "guest-init/clock.h"
#include "guest-init/container.h"
#include "guest-init/credentials.h"
#include "guest-init/network.h"
#include "guest-init/root.h"
#include "guest-init/scaffold.h"
#include "guest-init/shares.h"
#include "guest-init/systemd.h"
#include "proto/json.h"

#define SEED_WORDS 4
#define MACHINE_ID_SIZE 33

/* Clones of one snapshot would otherwise draw the same numbers until the kernel next reseeds. */
static int reseed(const json_t *words, struct error *err)
{
    struct {
        int bits, size; /* struct rand_pool_info */
        json_int_t words[SEED_WORDS];
    } seed = {8 * sizeof(seed.words), sizeof(seed.words), {0}};
    AUTO_CLOSE int fd = open("/dev/urandom", O_RDONLY | O_CLOEXEC);

    for (size_t i = 0; i < SEED_WORDS; i++)
        seed.words[i] = json_integer_value(json_array_get(words, i));
    if (ioctl(fd, RNDADDENTROPY, &seed) < 0 || ioctl(fd, RNDRESEEDCRNG) < 0)
        return error_errno(err, "cannot seed the random number generator");
    return 0;
}

/* A resumed guest keeps what it has written into these files, unless it is a fork. */
static int set_identity(const char *name, const char *machine_id, struct error *err)
{
    static char current[MACHINE_ID_SIZE];

    if (!strcmp(machine_id, current))
        return 0;
    snprintf(current, sizeof(current), "%s", machine_id);

    AUTO_FREE char *id_line = must_format("%s\n", machine_id);
    AUTO_FREE char *name_line = must_format("%s\n", name);
    AUTO_FREE char *hosts = must_format("127.0.0.1\tlocalhost\n"
                                        "::1\tlocalhost ip6-localhost ip6-loopback\n"
                                        "127.0.1.1\t%s\n",
                                        name);
    if (sethostname(name, strlen(name)) < 0)
        return error_errno(err, "cannot set the host name");
    return scaffold_write(SCAFFOLD_HOSTNAME, name_line, err)
               ?: scaffold_write(SCAFFOLD_HOSTS, hosts, err)
                      ?: scaffold_write(SCAFFOLD_MACHINE_ID, id_line, err);
}

/* It is tried once, and every later call has that outcome. */
static int enter_root(bool kept, struct error *err)
{
    static struct error failure;
    static bool tried, failed;

    if (!tried)
        failed = root_enter(kept, &failure) < 0 || network_provide_resolver(&failure) < 0;
    tried = true;
    if (failed)
        *err = failure;
    return failed ? -1 : 0;
}

/* The files are made now, and short, so that a start has only to write over them. */
bool configure_ahead(void)
{
    struct error err;

    if (enter_root(false, &err) < 0)
        return false;
    set_identity("-", "-", &err); /* the start meets any failure again, and reports it */
    return true;
}

int configure(const json_t *configuration, struct error *err)
{
    static bool configured;
    bool first = !configured;

    configured = true;
    clock_advance_to((uint64_t)json_get_number(configuration, "clock"));
    if (reseed(json_object_get(configuration, "seed"), err) < 0 ||
        enter_root(json_get_flag(configuration, "kept"), err) < 0 ||
        set_identity(json_get_text(configuration, "name"),
                     json_get_text(configuration, "machine-id"), err) < 0)
        return -1;
    if (network_configure(json_object_get(configuration, "network"), err) < 0)
        return -1;
    credentials_provide_identity(json_get_text(configuration, "git-identity"), first);
    if (!first)
        return 0;
    if (shares_mount(configuration, err) < 0 || container_configure(configuration, err) < 0)
        return -1;
    return json_get_flag(configuration, "systemd") ? systemd_start(err) : 0;
}
