/*
 * Runs a Python script that you do not trust, with no network, no files of yours and a time limit.
 *
 *     cc run_script.c $(pkg-config --cflags --libs agentvm) -o run_script
 *     ./run_script script.py
 */
#include <agentvm.h>
#include <stdio.h>

#define OUR_FAILURE 125

static int run(const char *sandbox, const char *script, struct agentvm_error *error)
{
    const char *argv[] = {"python3", "/tmp/script.py", NULL};
    const char *options[] = {"timeout=60", NULL};
    struct agentvm_result result;

    if (agentvm_copy_in(sandbox, script, argv[1], error) < 0 ||
        agentvm_exec(sandbox, argv, options, NULL, &result, error) < 0)
        return -1;
    fwrite(result.out.bytes, 1, result.out.size, stdout);
    fwrite(result.err.bytes, 1, result.err.size, stderr);

    int status = result.status;
    agentvm_result_free(&result);
    return status;
}

int main(int argc, char **argv)
{
    const char *options[] = {"net=none", "cpus=1", "memory=256M", NULL};
    struct agentvm_error error;

    if (argc != 2) {
        fputs("usage: run_script FILE\n", stderr);
        return OUR_FAILURE;
    }

    struct agentvm_sandbox *sandbox = agentvm_launch(NULL, options, &error);
    int status = sandbox ? run(agentvm_name(sandbox), argv[1], &error) : -1;
    agentvm_release(sandbox);
    if (status < 0)
        fprintf(stderr, "run_script: %s\n", error.message);
    return status < 0 ? OUR_FAILURE : status;
}
