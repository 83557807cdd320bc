/* agentvm-kvm: the command line. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "base/log.h"
#include "cli/cli.h"
#include "proto/status.h"

/* A closed standard stream would otherwise give its number to one of our sockets. */
static void fill_standard_streams(void)
{
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0)
            open("/dev/null", O_RDWR);
}

static int dispatch(int argc, char **argv, struct error *err)
{
    static struct invocation invocation;

    if (cli_parse(&invocation, argc, argv, err) < 0)
        return -1;
    if (json_get_flag(invocation.options, "help"))
        cli_print_help(invocation.command);
    else if (json_get_flag(invocation.options, "version"))
        puts("agentvm-kvm " AGENTVM_VERSION);
    else
        return invocation.command->run(&invocation, err);
    return 0;
}

int main(int argc, char **argv)
{
    struct error err;

    fill_standard_streams();
    signal(SIGCHLD, SIG_DFL); /* were it ignored, no child could be waited for */

    int status = dispatch(argc, argv, &err);
    if (status >= 0 && fflush(stdout) != 0)
        status = error_errno(&err, "cannot write to standard output");
    if (status >= 0)
        return status;
    log_line("%s", err.text);
    return STATUS_OUR_FAILURE;
}
