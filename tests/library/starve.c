/*
 * Makes each allocation of each call fail in turn, in a host that has its own malloc. The call must
 * then succeed or say why not, and leave no descriptor or child. Run it with the driver's guest.
 */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <jansson.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

#include "sdk/agentvm.h"

#define DESCRIPTORS_CHECKED 64
#define WORDS(...) ((const char *[]){__VA_ARGS__, NULL})

/* NOLINTBEGIN(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp) */
void *__libc_malloc(size_t size), *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *block, size_t size);
/* NOLINTEND(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp) */

static long countdown; /* the allocation that takes it to 0 fails */
static const char *name;
static struct agentvm_error error;

static bool fails(void)
{
    if (countdown <= 0 || --countdown)
        return false;
    errno = ENOMEM;
    return true;
}

#pragma GCC visibility push(default)
void *malloc(size_t size)
{
    return fails() ? NULL : __libc_malloc(size);
}

void *calloc(size_t nmemb, size_t size)
{
    return fails() ? NULL : __libc_calloc(nmemb, size);
}

void *realloc(void *ptr, size_t size)
{
    return fails() ? NULL : __libc_realloc(ptr, size);
}
#pragma GCC visibility pop

/* A parse counts as one allocation: jansson aborts if the buffer for a token fails to grow. */
json_t *json_loadb(const char *buffer, size_t buflen, size_t flags, json_error_t *json_error)
{
    if (fails())
        return NULL;

    long left = countdown;
    countdown = 0;
    __typeof__(json_loadb) *parse = dlsym(RTLD_NEXT, "json_loadb");
    json_t *value = parse(buffer, buflen, flags, json_error);
    countdown = left;
    return value;
}

static void require(bool holds, const char *what)
{
    if (!holds) {
        fprintf(stderr, "%s (%s)\n", what, error.message);
        exit(1);
    }
}

static bool consume(char *text)
{
    bool was_given = text;

    free(text);
    return was_given;
}

static bool launch(void)
{
    struct agentvm_sandbox *sandbox =
        agentvm_launch(NULL, WORDS("accel=emulate", "deny=example.com"), &error);
    long left = countdown;

    if (!sandbox)
        return false;
    countdown = 0;
    char *rules = agentvm_request(agentvm_name(sandbox), "{\"request\":\"net-list\"}", &error);
    require(rules && strstr(rules, "\"example.com\""), "a sandbox started without its rule");
    free(rules);
    countdown = left;
    agentvm_release(sandbox);
    return true;
}

static bool exec(void)
{
    struct agentvm_result result;

    if (agentvm_exec(name, WORDS("stream", "100000"), WORDS("env=A=b"), NULL, &result, &error) < 0)
        return false;
    require(result.status == 0 && result.out.size == 100000, "output was lost");
    agentvm_result_free(&result);
    return true;
}

static bool events(void)
{
    struct agentvm_events *subscription = agentvm_events_open(name, &error);
    bool heard = subscription && consume(agentvm_events_next(subscription, -1, &error));

    agentvm_events_close(subscription);
    return heard;
}

static bool inspect(void)
{
    return consume(agentvm_inspect(name, &error));
}

static bool logs(void)
{
    return consume(agentvm_logs(name, NULL, &error));
}

static bool allow(void)
{
    return agentvm_allow(name, "example.org", &error) == 0;
}

static bool read_file(void)
{
    return consume(agentvm_read_file(name, "file", 0, 10, NULL, &error));
}

static bool copy_in(void)
{
    return agentvm_copy_in(name, "tree", "/read", &error) == 0;
}

static unsigned open_descriptors(void)
{
    unsigned count = 0;

    for (int fd = 0; fd < DESCRIPTORS_CHECKED; fd++)
        count += fcntl(fd, F_GETFD) >= 0;
    return count;
}

static void starve(const char *title, bool (*call)(void))
{
    unsigned descriptors = open_descriptors(), out_of_memory = 0;
    bool was_starved = true;

    for (long nth = 1; was_starved; nth++) {
        error = (struct agentvm_error){0};
        countdown = nth;

        bool succeeded = call();
        was_starved = countdown == 0;
        countdown = 0;
        require(succeeded || (was_starved && *error.message), "a failure has no reason");
        require(open_descriptors() == descriptors, "a descriptor was left");
        require(waitpid(-1, NULL, WNOHANG) < 0, "a child was left");
        out_of_memory += !succeeded && error.code == ENOMEM;
    }
    require(out_of_memory > 0, "no call ran out of memory");
    printf("%s\n", title);
}
#define STARVE(call) starve(#call, call)

int main(void)
{
    struct agentvm_sandbox *sandbox = agentvm_launch(NULL, WORDS("accel=emulate"), &error);

    require(sandbox, "no sandbox");
    name = agentvm_name(sandbox);
    STARVE(exec);
    STARVE(events);
    STARVE(inspect);
    STARVE(logs);
    STARVE(allow);
    STARVE(read_file);
    STARVE(copy_in);
    STARVE(launch);
    agentvm_release(sandbox);
    return 0;
}
