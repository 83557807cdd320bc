/* What agentvm-proxy could do if the guest took it over. */
#include <fcntl.h>
#include <setjmp.h>
#include <stdarg.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/spawn.h"
#include "seccomp/confine.h"

#include <cmocka.h>

enum {
    SUCCEEDED = 0,
    FAILED = 40,
    NOT_CONFINED
};

static int status_of(bool (*attempt)(void))
{
    static struct confine_grants no_files;
    struct error err;
    pid_t child = fork();

    if (child)
        return spawn_wait(child);
    if (confine(CONFINE_PROXY, &no_files, &err) < 0)
        _exit(NOT_CONFINED);
    _exit(attempt() ? SUCCEEDED : FAILED);
}

static bool writes_to_what_it_holds(void)
{
    return write(STDERR_FILENO, "", 0) == 0;
}

static bool opens_a_file(void)
{
    return open("/dev/null", O_RDONLY) >= 0;
}

static bool makes_a_socket(void)
{
    return socket(AF_UNIX, SOCK_STREAM, 0) >= 0;
}

static bool runs_a_program(void)
{
    return execl("/bin/true", "true", NULL) == 0;
}

static void it_can_use_its_descriptors_and_get_no_others(void **state)
{
    bool (*const forbidden[])(void) = {opens_a_file, makes_a_socket, runs_a_program};

    (void)state;
    assert_int_equal(status_of(writes_to_what_it_holds), SUCCEEDED);
    for (size_t i = 0; i < ARRAY_SIZE(forbidden); i++)
        assert_int_not_equal(status_of(forbidden[i]), SUCCEEDED);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_can_use_its_descriptors_and_get_no_others),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
