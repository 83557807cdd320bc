/*
 * agentvm-proxy: holds a sandbox's secrets and its authority's key, and reads the guest's TLS and
 * HTTP, so it is confined to the sockets that it is handed. See proto/proxy.h.
 */
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/log.h"
#include "proto/json.h"
#include "proxy/connection.h"
#include "proxy/secrets.h"
#include "proxy/tls.h"
#include "seccomp/confine.h"

#define THREAD_STACK_SIZE (512 * KIB)

struct job {
    struct proxy_connection server;
    struct fd_list sockets;
};

static atomic_uint job_count;

static void end_job(struct job *job)
{
    job_count--;
    fd_list_close(&job->sockets);
    free(job);
}

static void *run_job(void *argument)
{
    struct job *job = argument;

    connection_serve(&job->server, job->sockets.fds[0], job->sockets.fds[1]);
    end_job(job);
    return NULL;
}

static void accept_jobs(void)
{
    pthread_attr_t attributes;
    pthread_t thread;

    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, THREAD_STACK_SIZE);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    for (ssize_t size = 1; size;) {
        struct job *job = must_alloc(sizeof(*job));

        size = fd_receive(PROXY_CHANNEL_FD, &job->server, sizeof(job->server), &job->sockets, 0);
        if (++job_count > PROXY_CONNECTIONS_MAX || job->sockets.count != 2 ||
            pthread_create(&thread, &attributes, run_job, job) != 0)
            end_job(job);
    }
}

static int set_up(struct confine_grants *grants, struct error *err)
{
    static char packet[PROXY_SETUP_MAX];
    ssize_t size = fd_receive(PROXY_CHANNEL_FD, packet, sizeof(packet), NULL, 0);
    json_auto_t *setup = size > 0 ? json_loadb(packet, (size_t)size, 0, NULL) : NULL;
    json_t *secrets = json_object_get(setup, "secrets"), *secret;
    size_t i;

    if (!secrets)
        return error_set(err, "agentvm-kvm starts this program itself");
    if (tls_load(err) < 0)
        return -1;
    json_array_foreach (secrets, i, secret)
        if (tls_add_host(json_get_text(secret, "host"), err) < 0)
            return -1;
    secrets_load(secrets);
    grants->without_landlock = json_get_flag(setup, "without-landlock");
    return 0;
}

static int serve(struct error *err)
{
    static struct confine_grants no_files;

    signal(SIGPIPE, SIG_IGN);
    if (prctl(PR_SET_DUMPABLE, 0) < 0)
        return error_errno(err, "cannot keep the secrets out of core dumps");
    if (set_up(&no_files, err) < 0)
        return -1;
    close(STDIN_FILENO);
    if (confine(CONFINE_PROXY, &no_files, err) < 0)
        return -1;
    accept_jobs();
    _exit(EXIT_SUCCESS); /* exit would free OpenSSL under the threads that still use it */
}

int main(int argc, char **argv)
{
    bool makes_authority = argc == 2 && !strcmp(argv[1], "make-authority");
    struct error err;

    if ((makes_authority ? tls_print_new_authority(&err) : serve(&err)) == 0)
        return EXIT_SUCCESS;
    log_line("%s", err.text);
    return EXIT_FAILURE;
}
