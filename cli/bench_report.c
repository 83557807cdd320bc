/* The statistics of `bench boot`, and their table. */
#include <cpuid.h>
#include <string.h>
#include <sys/sysinfo.h>
#include <sys/utsname.h>

#include "base/clock.h"
#include "base/util.h"
#include "cli/bench.h"

#define BUCKETS 10
#define BAR_WIDTH 40
#define FROM_START (-1)
#define CPUID_BRAND 0x80000002 /* and the next two leaves */
#define CPUID_HYPERVISOR BIT(31)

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

struct spread {
    double min, median, p99;
};

static struct spread spread_of(const struct bench_results *results, int from, int to)
{
    size_t count = results->runs;
    AUTO_FREE uint64_t *times = spans(results->samples, count, from, to);

    return (struct spread){in_ms(times[0]), percentile(times, count, 50),
                           percentile(times, count, 99)};
}

/* The latest mark before `phase` that was made. */
static int start_of(const struct bench_results *results, int phase)
{
    while (--phase > FROM_START && !results->samples[0].marks[phase])
        continue;
    return phase;
}

struct bucket {
    double from, to;
    int runs;
};

/* Returns how many are used. */
static size_t fill_buckets(const struct bench_results *results, struct bucket buckets[BUCKETS])
{
    size_t count = results->runs, used = 0;
    AUTO_FREE uint64_t *times = spans(results->samples, count, FROM_START, BENCH_OUTPUT);
    uint64_t width = (times[count - 1] - times[0]) / MIN(count, BUCKETS) + 1;

    for (uint64_t from = times[0], next = 0; next < count; from += width, used++) {
        buckets[used] = (struct bucket){in_ms(from), in_ms(from + width), 0};
        for (; next < count && times[next] < from + width; next++)
            buckets[used].runs++;
    }
    return used;
}

static json_t *describe_span(const struct bench_results *results, int from, int to)
{
    struct spread spread = spread_of(results, from, to);

    return json_pack("{sf sf sf}", "min", spread.min, "median", spread.median, "p99", spread.p99);
}

/* So that figures from different machines can be told apart. */
static json_t *describe_host(void)
{
    unsigned brand[3 * 4 + 1] = {0};
    const char *processor = (const char *)brand;
    struct utsname system;
    unsigned features[4];

    for (unsigned i = 0, *part = brand; i < 3; i++, part += 4)
        __get_cpuid(CPUID_BRAND + i, part, part + 1, part + 2, part + 3);
    __cpuid(1, features[0], features[1], features[2], features[3]);
    uname(&system);
    processor += strspn(processor, " ");

    size_t length = strlen(processor);
    while (length && processor[length - 1] == ' ')
        length--;
    return json_pack("{ss% si sb ss}", "processor", processor, length, "cpus", get_nprocs(),
                     "nested", !!(features[2] & CPUID_HYPERVISOR), "kernel", system.release);
}

json_t *bench_describe(const struct bench_results *results)
{
    json_t *phases = json_object(), *histogram = json_array();
    struct bucket buckets[BUCKETS];

    for (int phase = 0; phase < BENCH_PHASES; phase++)
        if (results->samples[0].marks[phase])
            json_object_set_new(phases, bench_phases[phase].name,
                                describe_span(results, start_of(results, phase), phase));
    for (size_t i = 0, used = fill_buckets(results, buckets); i < used; i++)
        json_array_append_new(histogram, json_pack("{sf sf si}", "from", buckets[i].from, "to",
                                                   buckets[i].to, "runs", buckets[i].runs));
    return json_pack("{ss so si si sb sb so so so so}", "version", AGENTVM_VERSION, "host",
                     describe_host(), "runs", (int)results->runs, "parallel",
                     (int)results->parallel, "restored", results->restored, "emulated",
                     !results->samples[0].marks[BENCH_BUILT], "phases", phases, "first-output",
                     describe_span(results, FROM_START, BENCH_OUTPUT), "exit",
                     describe_span(results, FROM_START, BENCH_EXIT), "histogram", histogram);
}

static void print_span(const char *title, const struct bench_results *results, int from, int to)
{
    struct spread spread = spread_of(results, from, to);

    printf("%-36s %9.2f %9.2f %9.2f\n", title, spread.min, spread.median, spread.p99);
}

void bench_print(const struct bench_results *results)
{
    struct bucket buckets[BUCKETS];
    size_t used = fill_buckets(results, buckets);
    int fullest = 1;

    printf("%zu runs of `echo x`, %zu at a time, %s, %s\n\n", results->runs, results->parallel,
           results->samples[0].marks[BENCH_BUILT] ? "on KVM" : "under emulation",
           results->restored ? "from a start snapshot" : "cold");
    printf("%-36s %9s %9s %9s\n", "Milliseconds to", "minimum", "median", "99th");
    for (int phase = 0; phase < BENCH_PHASES; phase++)
        if (results->samples[0].marks[phase])
            print_span(bench_phases[phase].description, results, start_of(results, phase), phase);
    putchar('\n');
    print_span("From process start to first output", results, FROM_START, BENCH_OUTPUT);
    print_span("From process start to exit", results, FROM_START, BENCH_EXIT);

    puts("\nRuns, by milliseconds to first output");
    for (size_t i = 0; i < used; i++)
        fullest = MAX(fullest, buckets[i].runs);
    for (size_t i = 0; i < used; i++) {
        printf("%9.2f to %9.2f %5d ", buckets[i].from, buckets[i].to, buckets[i].runs);
        for (int bar = howmany(buckets[i].runs * BAR_WIDTH, fullest); bar; bar--)
            putchar('#');
        putchar('\n');
    }
}
