#include "devices/loop.h"

#include <assert.h>
#include <sched.h>
#include <string.h>

#include "base/clock.h"
#include "base/limits.h"
#include "base/log.h"
#include "base/ring.h"
#include "seccomp/confine.h"

#define SUBMISSIONS 128
/* Kernels from 6.14 on may count rings as locked memory. Below this, there is little to share. */
#define LOCKED_MEMORY_AMPLE (1 * MIB)
/* A sleeping thread takes longer to wake than a guest to send its next request. */
#define SPIN_NS 200000
#define SPIN_SKIPS_MAX 255

/* Returns 0 or an errno. */
static int make_ring(struct io_uring *ring, unsigned submissions, unsigned completions)
{
    struct io_uring_params params = {
        .flags = IORING_SETUP_R_DISABLED | IORING_SETUP_SINGLE_ISSUER | IORING_SETUP_DEFER_TASKRUN |
                 IORING_SETUP_SUBMIT_ALL | IORING_SETUP_CQSIZE | IORING_SETUP_TASKRUN_FLAG,
        .cq_entries = completions,
    };

    return -io_uring_queue_init_params(submissions, ring, &params);
}

int loop_init(struct loop *loop, const uint8_t *opcodes, size_t count, unsigned completions,
              struct error *err)
{
    uint8_t allowed[IORING_OP_LAST] = {IORING_OP_POLL_ADD, IORING_OP_ASYNC_CANCEL};
    int failure = ENOMEM;

    if (limits_raise(RLIMIT_MEMLOCK) >= LOCKED_MEMORY_AMPLE)
        failure = make_ring(&loop->ring, SUBMISSIONS, completions);
    if (failure == ENOMEM)
        failure = make_ring(&loop->ring, RING_SMALL_SUBMISSIONS, RING_SMALL_COMPLETIONS);
    if (failure)
        return ring_explain(failure, err);

    cpu_set_t cpus;
    /* On a single processor, the spinning would only keep the guest from sending. */
    loop->has_second_processor =
        sched_getaffinity(0, sizeof(cpus), &cpus) < 0 || CPU_COUNT(&cpus) > 1;
    assert(count + 2 <= sizeof(allowed));
    for (size_t i = 0; i < count; i++)
        allowed[i + 2] = opcodes[i];
    return confine_ring(loop->ring.ring_fd, allowed, count + 2, err);
}

int loop_enter(struct loop *loop, struct error *err)
{
    int result = io_uring_register(loop->ring.ring_fd, IORING_REGISTER_ENABLE_RINGS, NULL, 0);

    return result < 0 ? error_code(err, -result, "cannot enable an io_uring") : 0;
}

static void check_entered(int result)
{
    if (result >= 0 || result == -ETIME || result == -EINTR || result == -EAGAIN ||
        result == -EBUSY)
        return;
    log_line("io_uring failed: %s", strerror(-result));
    abort();
}

struct io_uring_sqe *loop_prepare(struct loop *loop, struct loop_op *op)
{
    struct io_uring_sqe *sqe;

    while (!(sqe = io_uring_get_sqe(&loop->ring)))
        check_entered(io_uring_submit(&loop->ring));
    io_uring_sqe_set_data(sqe, op);
    return sqe;
}

void loop_offload(struct loop *loop, struct io_uring_sqe *sqe)
{
    if (loop->has_second_processor)
        sqe->flags |= IOSQE_ASYNC;
    loop_skip_spin(loop);
}

void loop_skip_spin(struct loop *loop)
{
    loop->is_busy = false;
}

static void arm(struct loop_watch *watch)
{
    watch->armed = true;
    io_uring_prep_poll_multishot(loop_prepare(watch->loop, &watch->op), watch->fd, watch->events);
}

void loop_watch(struct loop *loop, struct loop_watch *watch, int fd, unsigned events)
{
    assert(!watch->wanted);
    watch->loop = loop;
    watch->fd = fd;
    watch->events = events;
    watch->wanted = true;
    if (!watch->armed) /* otherwise, when the cancelled poll has ended */
        arm(watch);
}

/* Not IORING_OP_POLL_REMOVE, which gives up on a poll that is just firing. */
void loop_unwatch(struct loop_watch *watch)
{
    if (watch->wanted)
        io_uring_prep_cancel(loop_prepare(watch->loop, NULL), &watch->op, 0);
    watch->wanted = false;
}

static void watch_fired(struct loop_watch *watch, int result, bool more)
{
    if (watch->wanted && result > 0)
        watch->ready(watch, (unsigned)result);
    if (more)
        return;
    watch->armed = false;
    if (watch->wanted)
        arm(watch);
    else if (watch->ended)
        watch->ended(watch);
}

static bool needs_entering(const struct loop *loop)
{
    return io_uring_sq_ready(&loop->ring) ||
           IO_URING_READ_ONCE(*loop->ring.sq.kflags) & IORING_SQ_TASKRUN;
}

/* What the kernel has deferred may come to nothing, as when a watched file was read meanwhile. */
static bool has_work(struct loop *loop)
{
    if (needs_entering(loop))
        check_entered(io_uring_submit_and_get_events(&loop->ring));
    return io_uring_cq_ready(&loop->ring);
}

static void sleep_until(struct loop *loop, uint64_t deadline)
{
    struct io_uring_cqe *cqe;

    if (deadline == LOOP_NO_DEADLINE) {
        check_entered(io_uring_submit_and_wait(&loop->ring, 1));
    } else {
        uint64_t now = clock_ns();
        uint64_t left = deadline > now ? deadline - now : 0;
        struct __kernel_timespec timeout = {(long)(left / NS_PER_S), (long)(left % NS_PER_S)};

        check_entered(io_uring_submit_and_wait_timeout(&loop->ring, &cqe, 1, &timeout, NULL));
    }
}

/*
 * A spin that finds nothing may itself have kept the guest's thread from this processor. So each
 * miss doubles the number of waits that go without one.
 */
static void spin(struct loop *loop, uint64_t start, uint64_t deadline)
{
    uint64_t end = start + SPIN_NS;

    if (has_work(loop))
        return;
    while (clock_ns() < MIN(end, deadline)) {
        if (has_work(loop)) {
            loop->spin_penalty /= 2;
            return;
        }
        __builtin_ia32_pause();
    }
    if (end < deadline)
        loop->spins_to_skip = loop->spin_penalty = MIN(2 * loop->spin_penalty + 1, SPIN_SKIPS_MAX);
}

/* It spins only while work keeps coming soon enough, as KVM does for a halted vCPU. */
static void await_work(struct loop *loop, uint64_t deadline)
{
    if (!loop->has_second_processor)
        return sleep_until(loop, deadline);

    uint64_t start = clock_ns();

    if (loop->spins_to_skip)
        loop->spins_to_skip--;
    else if (loop->is_busy)
        spin(loop, start, deadline);
    if (!io_uring_cq_ready(&loop->ring) || needs_entering(loop))
        sleep_until(loop, deadline);
    loop->is_busy = clock_ns() - start < SPIN_NS;
}

void loop_turn(struct loop *loop, uint64_t deadline)
{
    struct io_uring_cqe *cqe;

    await_work(loop, deadline);
    for (unsigned ready = io_uring_cq_ready(&loop->ring);
         ready && io_uring_peek_cqe(&loop->ring, &cqe) == 0; ready--) {
        struct loop_op *op = io_uring_cqe_get_data(cqe);
        int result = cqe->res;
        bool more = cqe->flags & IORING_CQE_F_MORE;

        io_uring_cqe_seen(&loop->ring, cqe);
        if (op && op->complete)
            op->complete(op, result);
        else if (op) /* only a watch's has no function */
            watch_fired(container_of(op, struct loop_watch, op), result, more);
    }
}
