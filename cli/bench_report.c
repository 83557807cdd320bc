/* The statistics of `bench boot`, and their table. */
#include <stdio.h>

#include "base/clock.h"
#include "cli/bench.h"

#define BUCKETS 10
#define BAR_WIDTH 40
#define FROM_START (-1)

const struct bench_phase bench_phases[BENCH_PHASES] = {
    {"supervisor", "start the client and the supervisor"},
    {"image", "open the image"},
    {"disk", "make the disk"},
    {"spawned", "start the VMM and the devices"},
    [BENCH_BUILT] = {"built", "make the VM"},
    {"entered", "load or restore the guest"},
    {"init", "run the guest until init answers"},
    {"configured", "mount the root and the shares"},
    [BENCH_OUTPUT] = {"output", "run the command"},
    [BENCH_EXIT] = {"exit", "end the sandbox"},
};

static int compare(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;

    return (a > b) - (a < b);
}

/* The time from one mark to another in each sample, sorted, for the caller to free. */
static uint64_t *spans(const struct bench_sample *samples, size_t count, int from, int to)
{
    uint64_t *times = must_alloc(count * sizeof(*times));

    for (size_t i = 0; i < count; i++)
        times[i] = samples[i].marks[to] - (from == FROM_START ? 0 : samples[i].marks[from]);
    qsort(times, count, sizeof(*times), compare);
    return times;
}

static double in_ms(uint64_t nanoseconds)
{
    return (double)nanoseconds / NS_PER_MS;
}

/* By nearest rank, so that each figure is one that was measured. */
static double percentile(const uint64_t *sorted, size_t count, unsigned percent)
{
    return in_ms(sorted[howmany(count * percent, 100) - 1]);
}

static json_t *summary(const struct bench_sample *samples, size_t count, int from, int to)
{
    AUTO_FREE uint64_t *times = spans(samples, count, from, to);

    return json_pack("{sf sf sf}", "min", in_ms(times[0]), "median", percentile(times, count, 50),
                     "p99", percentile(times, count, 99));
}

static json_t *histogram(const struct bench_sample *samples, size_t count)
{
    AUTO_FREE uint64_t *times = spans(samples, count, FROM_START, BENCH_OUTPUT);
    uint64_t width = (times[count - 1] - times[0]) / MIN(count, BUCKETS) + 1;
    json_t *buckets = json_array();

    for (uint64_t from = times[0], next = 0; next < count; from += width) {
        json_int_t runs = 0;

        for (; next < count && times[next] < from + width; next++)
            runs++;
        json_array_append_new(buckets, json_pack("{sf sf sI}", "from", in_ms(from), "to",
                                                 in_ms(from + width), "runs", runs));
    }
    return buckets;
}

void bench_summarize(json_t *report, const struct bench_sample *samples, size_t count)
{
    json_t *phases = json_object();

    for (int phase = 0, before = FROM_START; phase < BENCH_PHASES; phase++) {
        if (!samples[0].marks[phase])
            continue;
        json_object_set_new(phases, bench_phases[phase].name,
                            summary(samples, count, before, phase));
        before = phase;
    }
    json_object_update_new(report,
                           json_pack("{so so so so}", "phases", phases, "first-output",
                                     summary(samples, count, FROM_START, BENCH_OUTPUT), "exit",
                                     summary(samples, count, FROM_START, BENCH_EXIT), "histogram",
                                     histogram(samples, count)));
}

static double real_at(const json_t *object, const char *key)
{
    return json_real_value(json_object_get(object, key));
}

static void print_row(const char *title, const json_t *times)
{
    if (times)
        printf("%-36s %9.2f %9.2f %9.2f\n", title, real_at(times, "min"), real_at(times, "median"),
               real_at(times, "p99"));
}

void bench_print(const json_t *report)
{
    const json_t *phases = json_object_get(report, "phases");
    const json_t *buckets = json_object_get(report, "histogram"), *bucket;
    json_int_t fullest = 1;
    size_t i;

    printf("%lld runs of `echo x`, %lld at a time, %s, %s\n\n", json_get_number(report, "runs"),
           json_get_number(report, "parallel"),
           json_get_flag(report, "emulated") ? "under emulation" : "on KVM",
           json_get_flag(report, "restored") ? "from a start snapshot" : "cold");
    printf("%-36s %9s %9s %9s\n", "Milliseconds to", "minimum", "median", "99th");
    for (i = 0; i < BENCH_PHASES; i++)
        print_row(bench_phases[i].description, json_object_get(phases, bench_phases[i].name));
    putchar('\n');
    print_row("From process start to first output", json_object_get(report, "first-output"));
    print_row("From process start to exit", json_object_get(report, "exit"));

    puts("\nRuns, by milliseconds to first output");
    json_array_foreach (buckets, i, bucket)
        fullest = MAX(fullest, json_get_number(bucket, "runs"));
    json_array_foreach (buckets, i, bucket) {
        json_int_t runs = json_get_number(bucket, "runs");

        printf("%9.2f to %9.2f %5lld ", real_at(bucket, "from"), real_at(bucket, "to"), runs);
        for (json_int_t bar = howmany(runs * BAR_WIDTH, fullest); bar; bar--)
            putchar('#');
        putchar('\n');
    }
}
