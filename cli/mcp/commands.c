#include "cli/mcp/commands.h"

#include <inttypes.h>
#include <pthread.h>
#include <sys/queue.h>

#include "base/clock.h"
#include "base/text.h"
#include "cli/mcp/output.h"

#define DENIALS_SHOWN 5
#define PROGRESS_PERIOD_NS (2 * NS_PER_S)
#define UNATTENDED_MAX 64 /* then the oldest is killed: a model need never return to one */

struct running {
    TAILQ_ENTRY(running) entry;
    uint64_t number; /* 0 until it has outlasted a call */
    uint64_t timeout_ms;
    struct pool pool;
    struct execution execution;
    struct capture capture;
};

/* Those that no call waits for, oldest first. Nobody reads their output meanwhile. */
static TAILQ_HEAD(, running) unattended = TAILQ_HEAD_INITIALIZER(unattended);
static pthread_mutex_t unattended_lock = PTHREAD_MUTEX_INITIALIZER;
static size_t unattended_count;
static _Atomic uint64_t last_number;

static void free_running(struct running **running)
{
    if (!*running)
        return;
    execution_close(&(*running)->execution);
    capture_free(&(*running)->capture);
    pool_free(&(*running)->pool);
    free(*running);
}
#define AUTO_RUNNING __attribute__((cleanup(free_running)))

static void leave_unattended(struct running *running)
{
    AUTO_RUNNING struct running *oldest = NULL;

    pthread_mutex_lock(&unattended_lock);
    TAILQ_INSERT_TAIL(&unattended, running, entry);
    if (unattended_count < UNATTENDED_MAX) {
        unattended_count++;
    } else {
        oldest = TAILQ_FIRST(&unattended);
        TAILQ_REMOVE(&unattended, oldest, entry);
    }
    pthread_mutex_unlock(&unattended_lock);
}

static struct running *take_unattended(uint64_t number)
{
    struct running *running;

    pthread_mutex_lock(&unattended_lock);
    TAILQ_FOREACH (running, &unattended, entry)
        if (running->number == number)
            break;
    if (running) {
        TAILQ_REMOVE(&unattended, running, entry);
        unattended_count--;
    }
    pthread_mutex_unlock(&unattended_lock);
    return running;
}

static void set_execution(struct mcp_job *job, struct execution *execution)
{
    pthread_mutex_lock(&job->lock);
    job->execution = execution;
    if (job->is_cancelled && execution)
        execution_tell(execution, (struct follow_up){.kill = true});
    pthread_mutex_unlock(&job->lock);
}

void mcp_job_cancel(struct mcp_job *job)
{
    pthread_mutex_lock(&job->lock);
    job->is_cancelled = true;
    if (job->execution)
        execution_tell(job->execution, (struct follow_up){.kill = true});
    pthread_mutex_unlock(&job->lock);
}

/* As capture_run, for as long as a call may take. */
static const struct reply *await_end(struct mcp_job *job, struct running *running,
                                     struct error *err)
{
    uint64_t wait_ms =
        job->tell_progress ? job->policy->wait_with_progress_ms : job->policy->wait_ms;
    uint64_t deadline = wait_ms ? clock_ns() + wait_ms * NS_PER_MS : UINT64_MAX;

    for (;;) {
        running->capture.deadline = MIN(deadline, clock_ns() + PROGRESS_PERIOD_NS);

        const struct reply *end =
            capture_run(&running->capture, &running->execution, &running->pool, err);
        if (end || err->code != EAGAIN || clock_ns() >= deadline)
            return end;
        if (job->tell_progress) {
            AUTO_FREE char *line = mcp_output_last_line(&running->capture);

            job->tell_progress(job, line);
        }
    }
}

static void print_end(FILE *text, const struct reply *end, uint64_t timeout_ms)
{
    struct denials denials = end->outcome->denials;

    for (size_t i = 0; i < MIN(denials.count, DENIALS_SHOWN); i++)
        fprintf(text, "[the firewall refused %s: %s; only the user can change that]\n",
                denials.items[i]->name, denials.items[i]->detail);
    if (end->error) {
        fputc('[', text);
        text_print(text, end->error, strlen(end->error));
        fputs("]\n", text);
    }
    if (end->outcome->timed_out)
        fprintf(text, "[ended after its limit of %g seconds]\n", (double)timeout_ms / 1000);
    fprintf(text, "[exit status %" PRIu64 "]", end->outcome->status);
}

/* Takes `*running` away if it goes on. */
static int attend(struct mcp_job *job, struct running **running, FILE *text, struct error *err)
{
    struct running *own = *running;

    set_execution(job, &own->execution);
    const struct reply *end = await_end(job, own, err);
    set_execution(job, NULL);

    if (end ? execution_check(end, err) < 0 : err->code != EAGAIN || job->is_cancelled)
        return -1;
    mcp_output_print(text, &own->capture, end != NULL);
    if (end) {
        print_end(text, end, own->timeout_ms);
        return end->outcome->status != 0;
    }
    own->number = own->number ?: ++last_number;
    fprintf(text, "[still running: call wait_command with id %" PRIu64 " for the rest]",
            own->number);
    leave_unattended(TAKE(*running));
    return 0;
}

int mcp_command_run(struct caller *caller, struct mcp_job *job, const struct command *command,
                    const char *input, size_t input_size, FILE *text, struct error *err)
{
    const struct mcp_policy *policy = job->policy;
    AUTO_RUNNING struct running *running = must_alloc(sizeof(*running));

    running->timeout_ms = command->timeout;
    running->capture =
        (struct capture){memcpy(pool_alloc(&running->pool, input_size + 1), input, input_size),
                         input_size, policy->output_max / 2, .tail = policy->output_max / 2};
    if (execution_start(caller, &running->execution, policy->sandbox, REQUEST_EXEC, command, err) <
        0)
        return -1;
    return attend(job, &running, text, err);
}

int mcp_command_wait(struct mcp_job *job, uint64_t number, bool kills, FILE *text,
                     struct error *err)
{
    AUTO_RUNNING struct running *running = take_unattended(number);

    if (!running)
        return error_usage(err,
                           "there is no command %" PRIu64
                           " to wait for: there never was, its end was told already, or another "
                           "call waits for it",
                           number);
    if (kills)
        execution_tell(&running->execution, (struct follow_up){.kill = true});
    return attend(job, &running, text, err);
}
