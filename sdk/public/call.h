/*
 * What every function of agentvm.h does on its way in and out. Below them, code reports failures in
 * a `struct error` and takes memory for granted, as it does in our own programs.
 */
#pragma once

#include <setjmp.h>

#include "base/error.h"
#include "proto/json.h"
#include "sdk/agentvm.h"

#ifndef __clang__
#pragma GCC diagnostic ignored "-Wclobbered" /* after the jump, only `call` is used */
#endif

struct call {
    struct error err;
    struct agentvm_error *callers;
    int cancel_state;
    jmp_buf on_no_memory;
};

/* Set while out_of_memory unwinds this thread's stack: see sdk/library/unwind.c. */
extern __thread bool call_is_unwinding;

void call_enter(struct call *call, struct agentvm_error *callers);
void call_leave(struct call *call);

/* Opens a public function: declares `err`, and returns `failure` if memory runs out below. */
#define CALL(callers, failure)                                                                     \
    struct call call __attribute__((cleanup(call_leave)));                                         \
    call_enter(&call, callers);                                                                    \
    if (_setjmp(call.on_no_memory))                                                                \
        return failure;                                                                            \
    struct error *const err __attribute__((unused)) = &call.err

/* Gives the error that is already filled the code EINVAL, and returns -1. */
int call_invalid(struct error *err);

/* Each is true if the argument will do, and otherwise fills `err`. */
#define GIVEN(argument) ((argument) || (call_lacks(#argument, err), false))
void call_lacks(const char *what, struct error *err);
bool call_is_name(const char *name, struct error *err);

/* Parses "name=value" strings, which may be NULL, of the options that have `trait`. */
json_t *call_options(const char *const *strings, unsigned trait, struct error *err);
/* Takes the reference, and gives text for the caller to free. NULL gives NULL. */
char *call_json_text(json_t *value);
/* Takes the reference to `request`, and drops the answer. */
int call_request(const char *name, json_t *request, struct error *err);

/* What agentvm_start does. */
int call_start(const char *name, struct error *err);
/* The same, but only for a sandbox that was suspended. */
int call_wake(const char *name, struct error *err);
