/*
 * `bench boot`. Each sample is a whole process: this program again, with the same arguments and
 * SAMPLE_VARIABLE set, which makes it run `echo x` as `run` would and report on REPORT_FD. The
 * variable names the workspace, unless the arguments do.
 */
#include "cli/bench.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/spawn.h"
#include "cli/commands.h"
#include "cli/print.h"
#include "proto/status.h"

#define SAMPLE_VARIABLE "AGENTVM_BENCH_SAMPLE"
#define REPORT_FD 3
#define DEFAULT_RUNS 100

struct sampler {
    pthread_t thread;
    const char *const *argv;
    int messages; /* the sample's standard error, or -1 */
    struct bench_sample sample;
    bool restored, failed;
    struct error err;
};

/* Both ends are this very program, so it travels as it lies in memory. */
struct sample_report {
    struct phases phases;
    struct error err;
};

static int be_a_sample(const struct invocation *invocation, const char *workspace)
{
    struct invocation run = *invocation;
    struct sample_report report = {0};
    struct error err;
    int status = 0;

    run.rest = TEXTS("echo", "x");
    run.options.no_config = true;
    if (!run.options.spec.workspace)
        status =
            options_set(run.pool, &run.options, OPTION_ROW(spec.workspace), workspace, NULL, &err);
    status = status ?: cli_run_timed(&run, &report.phases, &err);
    if (status < 0)
        report.err = err;
    fd_write_all(REPORT_FD, &report, sizeof(report));
    return status < 0 ? STATUS_OUR_FAILURE : status;
}

/* Some phases overlap, as the VMM starts before the devices. The earlier one gets that time. */
static void take_marks(struct sampler *sampler, const struct phases *phases, uint64_t start,
                       uint64_t printed, uint64_t ended)
{
    const uint64_t marks[BENCH_PHASES] = {
        phases->supervisor, phases->image, phases->disk,       phases->spawned, phases->built,
        phases->entered,    phases->init,  phases->configured, printed,         ended};
    uint64_t latest = start;

    for (int phase = 0; phase < BENCH_PHASES; phase++) {
        latest = MAX(latest, marks[phase]);
        sampler->sample.marks[phase] = marks[phase] ? latest - start : 0;
    }
    sampler->restored = phases->restored;
}

static int measure(struct sampler *sampler, int output[2], int reports[2], struct error *err)
{
    struct spawn spawn = {.argv = sampler->argv,
                          .fds =
                              (int[]){-1, output[1], sampler->messages, [REPORT_FD] = reports[1]},
                          .fd_count = REPORT_FD + 1};
    uint64_t start = clock_ns();
    pid_t pid = spawn_start(&spawn, err);
    char first;

    if (pid < 0)
        return -1;
    fd_close(&output[1]);
    fd_close(&reports[1]);

    bool has_output = fd_read_all(output[0], &first, 1) == 1;
    uint64_t printed = clock_ns();
    int status = spawn_wait(pid);
    uint64_t ended = clock_ns();

    struct sample_report report = {0};
    bool has_report = fd_read_all(reports[0], &report, sizeof(report)) == sizeof(report);
    if (*report.err.text) {
        *err = report.err;
        return -1;
    }
    if (status != 0 || !has_output || !has_report)
        return error_set(err, "`echo x` ended with status %d, and %s output", status,
                         has_output ? "some" : "no");
    take_marks(sampler, &report.phases, start, printed, ended);
    return 0;
}

static void *run_once(void *argument)
{
    struct sampler *sampler = argument;
    int output[2] = {-1, -1}, reports[2] = {-1, -1};

    if (pipe2(output, O_CLOEXEC) < 0 || pipe2(reports, O_CLOEXEC) < 0)
        sampler->failed = error_errno(&sampler->err, "cannot make a pipe");
    else
        sampler->failed = measure(sampler, output, reports, &sampler->err);
    for (int end = 0; end < 2; end++) {
        fd_close(&output[end]);
        fd_close(&reports[end]);
    }
    return NULL;
}

/* Runs them all at once. Their VMs' teardown, which outlasts them, is kept out of the next round.
 */
static int run_round(struct sampler *samplers, size_t count, struct error *err)
{
    size_t started = 0;
    int failure = 0;

    while (started < count && !(failure = pthread_create(&samplers[started].thread, NULL, run_once,
                                                         &samplers[started])))
        started++;
    for (size_t i = 0; i < started; i++)
        pthread_join(samplers[i].thread, NULL);
    while (wait(NULL) > 0)
        continue;
    if (failure)
        return error_code(err, failure, "cannot start a thread");
    for (size_t i = 0; i < count; i++)
        if (samplers[i].failed) {
            *err = samplers[i].err;
            return -1;
        }
    return 0;
}

static int collect(const char *const *argv, struct bench_results *results, struct error *err)
{
    size_t runs = results->runs, parallel = results->parallel;
    AUTO_FREE struct sampler *samplers = must_alloc(parallel * sizeof(*samplers));

    /* Not counted: it pulls the image, fills the caches, and says what the others would repeat. */
    samplers[0] = (struct sampler){.argv = argv, .messages = STDERR_FILENO};
    if (run_round(samplers, 1, err) < 0)
        return -1;
    /* Nor is the first clone of a start snapshot, which records its working set. */
    samplers[0].messages = -1;
    if (samplers[0].sample.marks[BENCH_BUILT] && run_round(samplers, 1, err) < 0)
        return -1;
    for (size_t done = 0; done < runs;) {
        size_t count = MIN(parallel, runs - done);

        if (isatty(STDERR_FILENO))
            fprintf(stderr, "%zu of %zu\r", done, runs);
        for (size_t i = 0; i < count; i++)
            samplers[i] = (struct sampler){.argv = argv, .messages = -1};
        if (run_round(samplers, count, err) < 0)
            return -1;
        for (size_t i = 0; i < count; i++) {
            results->samples[done++] = samplers[i].sample;
            results->restored &= samplers[i].restored;
        }
    }
    return 0;
}

static json_t *describe(const struct invocation *invocation, const struct bench_results *results)
{
    struct pool *pool = invocation->pool;
    const struct spec *spec =
        &options_layer(pool, options_defaults(pool), &invocation->options)->spec;
    json_t *report = bench_describe(results);

    json_object_set_new(report, "guest",
                        json_pack("{ss sI sI}", "image", spec->image, "cpus",
                                  (json_int_t)spec->cpus, "memory", (json_int_t)spec->memory));
    return report;
}

int cli_bench_boot(const struct invocation *invocation, struct error *err)
{
    if (getenv(SAMPLE_VARIABLE))
        return be_a_sample(invocation, getenv(SAMPLE_VARIABLE));

    char empty[] = P_tmpdir "/agentvm-bench-XXXXXX";
    size_t runs = invocation->options.runs ?: DEFAULT_RUNS;
    struct bench_results results = {
        runs, MIN(invocation->options.parallel ?: 1, runs), .restored = true,
        .samples = pool_alloc(invocation->pool, runs * sizeof(*results.samples))};

    if (!mkdtemp(empty))
        return error_errno(err, "cannot make %s", empty);
    setenv(SAMPLE_VARIABLE, empty, true);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    invocation->argv[0] = "/proc/self/exe";

    int result = collect((const char *const *)invocation->argv, &results, err);
    rmdir(empty);
    if (result < 0)
        return -1;
    if (invocation->options.json)
        return print_value(describe(invocation, &results));
    bench_print(&results);
    return 0;
}
