/*
 * `bench boot`. Each sample is a whole process: this program again, with the same arguments and
 * SAMPLE_VARIABLE set, which makes it run `echo x` as `run` would and report on REPORT_FD.
 */
#include "cli/bench.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/spawn.h"
#include "cli/commands.h"
#include "proto/status.h"

#define SAMPLE_VARIABLE "AGENTVM_BENCH_SAMPLE"
#define REPORT_FD 3
#define DEFAULT_RUNS 100

struct runner {
    pthread_t thread;
    const char *const *argv;
    int messages; /* the sample's standard error, or -1 */
    struct bench_sample sample;
    bool restored, failed;
    struct error err;
};

static int be_a_sample(const struct invocation *invocation, struct error *err)
{
    struct invocation run = *invocation;
    json_t *phases = NULL;
    int status = 0;

    run.rest = (char *[]){"echo", "x", NULL};
    json_object_set(run.options, "no-config", json_true());
    if (!json_get_text(run.options, "workspace"))
        status = options_set(run.options, options_find("workspace"), ".", NULL, err);
    if (status == 0)
        status = cli_run_timed(&run, &phases, err);

    json_auto_t *report =
        status < 0 ? json_pack("{so}", "error", json_from_bytes(err->text)) : phases;
    AUTO_FREE char *text = json_dumps(report, JSON_COMPACT);
    fd_write_all(REPORT_FD, text, strlen(text));
    return status < 0 ? STATUS_OUR_FAILURE : status;
}

/* Some phases overlap, as the VMM starts before the devices. The earlier one gets that time. */
static void take_marks(struct runner *runner, const json_t *report, uint64_t start)
{
    uint64_t latest = start;

    for (int phase = 0; phase < BENCH_PHASES; phase++) {
        uint64_t mark = (uint64_t)json_get_number(report, bench_phases[phase].name);

        latest = MAX(latest, mark);
        runner->sample.marks[phase] = mark ? latest - start : 0;
    }
    runner->restored = json_object_get(report, "restored");
}

static int measure(struct runner *runner, int output[2], int reports[2], struct error *err)
{
    struct spawn spawn = {.argv = runner->argv,
                          .fds = (int[]){-1, output[1], runner->messages, [REPORT_FD] = reports[1]},
                          .fd_count = REPORT_FD + 1};
    uint64_t start = clock_ns();
    pid_t pid = spawn_start(&spawn, err);
    char first;

    if (pid < 0)
        return -1;
    fd_close(&output[1]);
    fd_close(&reports[1]);

    bool has_output = fd_read_all(output[0], &first, 1) == 1;
    json_int_t printed = (json_int_t)clock_ns();
    int status = spawn_wait(pid);
    json_int_t ended = (json_int_t)clock_ns();

    json_auto_t *report = json_loadfd(reports[0], JSON_DISABLE_EOF_CHECK, NULL);
    if (json_get_text(report, "error"))
        return error_set(err, "%s", json_get_text(report, "error"));
    if (status != 0 || !has_output || !report)
        return error_set(err, "`echo x` ended with status %d, and %s output", status,
                         has_output ? "some" : "no");
    json_object_update_new(report, json_pack("{sIsI}", "output", printed, "exit", ended));
    take_marks(runner, report, start);
    return 0;
}

static void *run_once(void *argument)
{
    struct runner *runner = argument;
    int output[2] = {-1, -1}, reports[2] = {-1, -1};

    if (pipe2(output, O_CLOEXEC) < 0 || pipe2(reports, O_CLOEXEC) < 0)
        runner->failed = error_errno(&runner->err, "cannot make a pipe");
    else
        runner->failed = measure(runner, output, reports, &runner->err);
    for (int end = 0; end < 2; end++) {
        fd_close(&output[end]);
        fd_close(&reports[end]);
    }
    return NULL;
}

/* Runs them all at once. Their VMs' teardown, which outlasts them, is kept out of the next round.
 */
static int run_round(struct runner *runners, size_t count, struct error *err)
{
    size_t started = 0;
    int failure = 0;

    while (started < count &&
           !(failure = pthread_create(&runners[started].thread, NULL, run_once, &runners[started])))
        started++;
    for (size_t i = 0; i < started; i++)
        pthread_join(runners[i].thread, NULL);
    while (wait(NULL) > 0)
        continue;
    if (failure)
        return error_code(err, failure, "cannot start a thread");
    for (size_t i = 0; i < count; i++)
        if (runners[i].failed)
            return error_set(err, "%s", runners[i].err.text);
    return 0;
}

static int collect(const char *const *argv, json_t *report, struct bench_sample *samples,
                   struct error *err)
{
    size_t runs = (size_t)json_get_number(report, "runs");
    size_t parallel = (size_t)json_get_number(report, "parallel");
    AUTO_FREE struct runner *runners = must_alloc(parallel * sizeof(*runners));
    bool restored = true;

    /* Not counted: it pulls the image, fills the caches, and says what the others would repeat. */
    runners[0] = (struct runner){.argv = argv, .messages = STDERR_FILENO};
    if (run_round(runners, 1, err) < 0)
        return -1;
    for (size_t done = 0; done < runs;) {
        size_t count = MIN(parallel, runs - done);

        if (isatty(STDERR_FILENO))
            fprintf(stderr, "%zu of %zu\r", done, runs);
        for (size_t i = 0; i < count; i++)
            runners[i] = (struct runner){.argv = argv, .messages = -1};
        if (run_round(runners, count, err) < 0)
            return -1;
        for (size_t i = 0; i < count; i++) {
            samples[done++] = runners[i].sample;
            restored &= runners[i].restored;
        }
    }
    return json_object_update_new(report, json_pack("{sbsb}", "restored", restored, "emulated",
                                                    !samples[0].marks[BENCH_BUILT]));
}

int cli_bench_boot(const struct invocation *invocation, struct error *err)
{
    if (getenv(SAMPLE_VARIABLE))
        return be_a_sample(invocation, err);

    json_int_t runs = json_get_number(invocation->options, "runs") ?: DEFAULT_RUNS;
    json_int_t parallel = MIN(json_get_number(invocation->options, "parallel") ?: 1, runs);
    json_auto_t *report = json_pack("{sIsI}", "runs", runs, "parallel", parallel);
    AUTO_FREE struct bench_sample *samples = must_alloc((size_t)runs * sizeof(*samples));

    setenv(SAMPLE_VARIABLE, "1", true);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    invocation->argv[0] = "/proc/self/exe";
    if (collect((const char *const *)invocation->argv, report, samples, err) < 0)
        return -1;
    bench_summarize(report, samples, (size_t)runs);
    if (json_get_flag(invocation->options, "json"))
        return cli_print_json(json_incref(report));
    bench_print(report);
    return 0;
}
