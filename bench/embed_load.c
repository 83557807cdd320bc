/* A host of libagentvm for bench/embed.py. Each mode prints lines of numbers. */
#include <dirent.h>
#include <malloc.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/util.h"
#include "sdk/agentvm.h"

#define WORDS(...) ((const char *[]){__VA_ARGS__, NULL})

static struct agentvm_error error;
static const char *const *options;

static void require(bool holds)
{
    if (!holds) {
        fprintf(stderr, "embed-load: %s\n", *error.message ? error.message : "a wrong result");
        exit(1);
    }
}

static void run_true(const struct agentvm_sandbox *sandbox)
{
    struct agentvm_result result;

    require(agentvm_exec(agentvm_name(sandbox), WORDS("true"), NULL, NULL, &result, &error) == 0);
    require(result.status == 0);
    agentvm_result_free(&result);
}

/* The nanoseconds of each. */
static void time_commands(const struct agentvm_sandbox *sandbox, unsigned long count)
{
    while (count--) {
        uint64_t started = clock_ns();

        run_true(sandbox);
        printf("%lu\n", clock_ns() - started);
    }
}

/* The nanoseconds to read all that the driver's guest streams. */
static void time_stream(const struct agentvm_sandbox *sandbox, const char *size)
{
    static char bytes[256 * KIB];
    uint64_t started = clock_ns(), total = 0;
    struct agentvm_command *command =
        agentvm_spawn(agentvm_name(sandbox), WORDS("stream", size), NULL, NULL, &error);
    struct agentvm_result result;

    require(command);
    for (ssize_t got;
         (got = read(agentvm_command_fd(command, AGENTVM_STDOUT), bytes, sizeof(bytes))) > 0;)
        total += (uint64_t)got;
    require(agentvm_command_wait(command, -1, &result, &error) == 0 && result.status == 0);
    require(total == strtoull(size, NULL, 10));
    printf("%lu\n", clock_ns() - started);
    agentvm_result_free(&result);
    agentvm_command_close(command);
}

/* The nanoseconds from a launch to the first output, each with one spare that is ready. */
static void time_spares(unsigned long count)
{
    while (count--) {
        require(agentvm_pool_resize(options, 1, &error) == 0);
        sleep(1); /* for what the one before has left to do */

        uint64_t started = clock_ns();
        struct agentvm_sandbox *sandbox = agentvm_launch(NULL, options, &error);
        struct agentvm_command *command =
            sandbox ? agentvm_spawn(agentvm_name(sandbox), WORDS("echo", "x"), NULL, NULL, &error)
                    : NULL;
        char first;

        require(command && read(agentvm_command_fd(command, AGENTVM_STDOUT), &first, 1) == 1 &&
                first == 'x');
        printf("%lu\n", clock_ns() - started);
        agentvm_command_close(command);
        agentvm_release(sandbox);
        sleep(1); /* for the spare that this starts to be found */
    }
    require(agentvm_pool_resize(options, 0, &error) == 0);
}

/* Descriptors, bytes of the heap in use, and resident pages. */
static void print_usage(void)
{
    DIR *directory = opendir("/proc/self/fd");
    FILE *statm = fopen("/proc/self/statm", "re");
    char size[32], resident[32];
    int descriptors = -4; /* ".", "..", and these two */

    require(directory && statm && fscanf(statm, "%31s %31s", size, resident) == 2);
    while (readdir(directory))
        descriptors++;
    closedir(directory);
    fclose(statm);
    printf("%d %zu %s\n", descriptors, mallinfo2().uordblks, resident);
}

static void cycle_sandboxes(unsigned long count)
{
    while (count--) {
        struct agentvm_sandbox *sandbox = agentvm_launch(NULL, options, &error);

        require(sandbox);
        run_true(sandbox);
        agentvm_release(sandbox);
        print_usage();
    }
}

/* Usage: embed-load true|stream|cycle|spare COUNT [OPTION...] */
int main(int argc, char **argv)
{
    require(argc >= 3);
    options = (const char *const *)argv + 3;
    if (strcmp(argv[1], "cycle") == 0) {
        cycle_sandboxes(strtoul(argv[2], NULL, 10));
        return 0;
    }
    if (strcmp(argv[1], "spare") == 0) {
        time_spares(strtoul(argv[2], NULL, 10));
        return 0;
    }

    struct agentvm_sandbox *sandbox = agentvm_launch(NULL, options, &error);
    require(sandbox);
    if (strcmp(argv[1], "true") == 0)
        time_commands(sandbox, strtoul(argv[2], NULL, 10));
    else
        time_stream(sandbox, argv[2]);
    agentvm_release(sandbox);
    return 0;
}
