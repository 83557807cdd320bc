/* Seeded random changes to "ws", by guests through real file servers, and by the host. */
#pragma once

#include <stdio.h>

#include "spec/spec.h"
#include "tests/fs/picture.h"

#define STEPS_MAX 5
#define OPERATIONS_MAX 14     /* in a step */
#define HOST_EPOCH 2100000000 /* the host's writes have times from here on, each its own */
#define TRACE(...) (void)(traces && fprintf(stderr, __VA_ARGS__))

/* What the process that plays guests and host leaves for the one that checks. */
struct round_outcome {
    struct picture before[STEPS_MAX];
    unsigned steps, touched_count;
    struct {
        ino_t inode;
        bool is_unlinked;
    } touched[STEPS_MAX * OPERATIONS_MAX * 2]; /* by the host */
};

struct round_plan {
    uint64_t seed;
    unsigned guests;
    bool kills, copies, has_host;
};

extern struct round_outcome *outcome;
extern struct round_plan plan;
extern uint64_t random_state;
extern bool traces;

/* A number from the environment. */
uint64_t model_setting(const char *name, uint64_t otherwise);
uint32_t below(uint64_t limit);
void make_tree(const char *directory, unsigned depth, char *last_file);
void act_as_host(void);
void set_alarm(void (*handler)(int signal), uint32_t microseconds);
/* Plays one round by `plan`, and ends the process. */
void play(const struct spec *spec);
