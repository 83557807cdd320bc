/* What `bench boot` measures, and its report. */
#pragma once

#include "proto/json.h"

/* Each phase ends at a mark of its name. The supervisor makes all but the last two. */
enum {
    BENCH_BUILT = 4, /* only KVM has it */
    BENCH_OUTPUT = 8,
    BENCH_EXIT,
    BENCH_PHASES,
};
extern const struct bench_phase {
    const char *name, *description;
} bench_phases[BENCH_PHASES];

/* Nanoseconds from the start of the process to each mark, in order; 0 for one that was not made. */
struct bench_sample {
    uint64_t marks[BENCH_PHASES];
};

/* Adds "phases", "first-output", "exit" and "histogram" to `report`, in milliseconds. */
void bench_summarize(json_t *report, const struct bench_sample *samples, size_t count);
void bench_print(const json_t *report);
