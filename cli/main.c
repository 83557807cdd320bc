/* agentvm-kvm: the command line. */
#include <fcntl.h>

#include "base/log.h"
#include "base/text.h"
#include "cli/cli.h"
#include "cli/print.h"
#include "cli/prompt.h"
#include "cli/terminal.h"
#include "proto/status.h"
#include "wire/requests.h"

/* A closed standard stream would otherwise give its number to one of our sockets. */
static void fill_standard_streams(void)
{
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0)
            open("/dev/null", O_RDWR);
}

static void tell(const char *line)
{
    log_line("%s", line);
}

static void show(const char *text, size_t size)
{
    text_print(stderr, text, size);
}

/* It is cut to fit, as a line that has wrapped could not be erased. */
static void progress(const char *line, size_t size)
{
    char text[256];

    text_escape(text, MIN(sizeof(text), terminal_size().ws_col), line, size);
    fprintf(stderr, "\r\033[K%s", text);
}

static int dispatch(const struct invocation *invocation, struct error *err)
{
    if (invocation->options.help)
        cli_print_help(invocation);
    else if (invocation->options.version)
        puts("agentvm-kvm " AGENTVM_VERSION);
    else
        return invocation->command->run(invocation, err);
    return 0;
}

int main(int argc, char **argv)
{
    static struct pool pool;
    static struct caller caller = {&pool, .reaps = true, .tell = tell, .show = show};
    static struct invocation invocation;
    struct error err;

    fill_standard_streams();
    signal(SIGCHLD, SIG_DFL); /* were it ignored, no child could be waited for */
    caller.progress = isatty(STDERR_FILENO) ? progress : NULL;
    if (terminal_can_ask()) {
        caller.confirm = prompt_confirm;
        caller.ask = prompt_for_letter;
    }

    int status =
        cli_parse(&invocation, &caller, argc, argv, &err) < 0 ? -1 : dispatch(&invocation, &err);
    if (status >= 0 && print_flush(&err) == 0)
        return status;
    log_line("%s", err.text);
    if (invocation.options.json) {
        struct reply failure = reply_of_error(&pool, &err);

        print_value_as_line(reply_write(REQUEST_STATUS, &failure));
    }
    return STATUS_OUR_FAILURE;
}
