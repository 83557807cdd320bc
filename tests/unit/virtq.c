/* The virtqueue walker and the door to guest memory, against rings written by hand. */
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/unit/unit.h"
#include "virtio/virtq.h"

#define SIZE 8
#define RAM_SIZE 0x10000
#define HIGH_RAM (4 * GIB) /* a second region, after a hole */
#define HIGH_RAM_SIZE (3 * GIB)
#define TABLE 0x4000
#define DATA 0x8000

#define NEXT VRING_DESC_F_NEXT
#define WRITE VRING_DESC_F_WRITE
#define INDIRECT VRING_DESC_F_INDIRECT

static const struct virtq_layout layout = {SIZE, {0x1000}, {0x2000}, {0x3000}};
static struct guest_memory memory;
static struct virtq queue;
static struct virtq_request request;
static struct vring ring;
static char *ram;
static struct vring_desc *table;

static void restart(uint16_t index)
{
    memset(ram, 0, RAM_SIZE);
    ring.avail->idx = ring.used->idx = index;
    queue.in_flight = 0;
    virtq_start(&queue, &layout, index);
    assert_true(queue.running);
}

static int setup(void **state)
{
    (void)state;
    ram = must_alloc(RAM_SIZE);
    table = (void *)(ram + TABLE);
    ring =
        (struct vring){SIZE, (void *)(ram + layout.descriptors.value),
                       (void *)(ram + layout.available.value), (void *)(ram + layout.used.value)};
    memory = (struct guest_memory){2, {{GPA(0), RAM_SIZE, ram, -1, 0}}};
    memory.regions[1] = (struct guest_region){
        GPA(HIGH_RAM), HIGH_RAM_SIZE,
        mmap(NULL, HIGH_RAM_SIZE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), -1, 0};
    queue = (struct virtq){.name = "test", .memory = &memory, .call_fd = eventfd(0, EFD_NONBLOCK)};
    restart(0);
    return 0;
}

static int teardown(void **state)
{
    (void)state;
    free(ram);
    munmap(memory.regions[1].host, HIGH_RAM_SIZE);
    return close(queue.call_fd);
}

static void offer(uint16_t head)
{
    ring.avail->ring[ring.avail->idx++ % SIZE] = head;
}

static bool was_interrupted(void)
{
    eventfd_t count;

    return eventfd_read(queue.call_fd, &count) == 0;
}

static void serve_one(void)
{
    offer(0);
    assert_true(virtq_pop(&queue, &request));
    virtq_push(&queue, request.head, 0);
    virtq_publish(&queue);
}

static void assert_breaks(const char *what)
{
    if (virtq_pop(&queue, &request) || queue.running)
        fail_msg("the walker accepted %s", what);
    assert_int_equal(queue.in_flight, 0);
}

TEST(memory_ends_exactly_where_its_regions_do)
{
    assert_ptr_equal(guest_memory_at(&memory, GPA(0), RAM_SIZE), ram);
    assert_ptr_equal(guest_memory_at(&memory, GPA(RAM_SIZE - 1), 1), ram + RAM_SIZE - 1);
    assert_ptr_equal(guest_memory_at(&memory, GPA(HIGH_RAM), 1), memory.regions[1].host);
    assert_null(guest_memory_at(&memory, GPA(RAM_SIZE - 1), 2));
    assert_null(guest_memory_at(&memory, GPA(HIGH_RAM - 1), 2));
    assert_null(guest_memory_at(&memory, GPA(0), HIGH_RAM + 1));
    assert_null(guest_memory_at(&memory, GPA(UINT64_MAX), 2));
    assert_null(guest_memory_at(&memory, GPA(2), UINT64_MAX));
}

TEST(a_chain_becomes_two_cursors)
{
    ring.desc[5] = (struct vring_desc){DATA, 3, NEXT, 1};
    ring.desc[1] = (struct vring_desc){UINT64_MAX, 0, NEXT, 2};
    ring.desc[2] = (struct vring_desc){TABLE, 2 * sizeof(*table), INDIRECT, 0};
    table[0] = (struct vring_desc){DATA + 9, 4, NEXT, 1};
    table[1] = (struct vring_desc){RAM_SIZE - 5, 5, WRITE, 77};
    offer(5);

    assert_true(virtq_pop(&queue, &request));
    assert_int_equal(request.head, 5);
    assert_int_equal(request.readable.count, 2);
    assert_int_equal(request.readable.left, 7);
    assert_ptr_equal(request.readable.iov[1].iov_base, ram + DATA + 9);
    assert_int_equal(request.writable.left, 5);
    assert_ptr_equal(request.writable.iov[0].iov_base, ram + RAM_SIZE - 5);
    assert_false(virtq_pop(&queue, &request));
    assert_true(queue.running);
}

TEST(a_bad_chain_breaks_the_queue_until_it_is_restarted)
{
    static const struct {
        const char *what;
        struct vring_desc direct[2], indirect[1];
    } cases[] = {
        {"a loop", .direct = {{DATA, 1, NEXT, 1}, {DATA, 1, NEXT, 0}}},
        {"a loop of empty buffers", .direct = {{DATA, 0, NEXT, 0}}},
        {"a link past the table", .direct = {{DATA, 1, NEXT, SIZE}}},
        {"a buffer past the top", .direct = {{RAM_SIZE - 1, 2, 0, 0}}},
        {"a buffer in the hole", .direct = {{RAM_SIZE, 1, 0, 0}}},
        {"an address that wraps", .direct = {{UINT64_MAX, 2, 0, 0}}},
        {"a read after a write", .direct = {{DATA, 1, WRITE | NEXT, 1}, {DATA, 1, 0, 0}}},
        {"over 4 GiB", .direct = {{HIGH_RAM, 2 * GIB, NEXT, 1}, {HIGH_RAM, 2 * GIB, WRITE, 0}}},
        {"an empty table", .direct = {{TABLE, 0, INDIRECT, 0}}},
        {"a ragged table", .direct = {{TABLE, 17, INDIRECT, 0}}},
        {"a table past the top", .direct = {{RAM_SIZE - 16, 32, INDIRECT, 0}}},
        {"a chained table", .direct = {{TABLE, 16, INDIRECT | NEXT, 1}}},
        {"a nested table", {{TABLE, 16, INDIRECT, 0}}, {{DATA, 16, INDIRECT, 0}}},
        {"a loop in a table", {{TABLE, 16, INDIRECT, 0}}, {{DATA, 0, NEXT, 0}}},
        {"a link past an indirect table", {{TABLE, 16, INDIRECT, 0}}, {{DATA, 1, NEXT, 1}}},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        memcpy(ring.desc, cases[i].direct, sizeof(cases[i].direct));
        memcpy(table, cases[i].indirect, sizeof(cases[i].indirect));
        offer(0);
        assert_breaks(cases[i].what);
        ring.desc[0] = (struct vring_desc){DATA, 1, 0, 0};
        assert_breaks("a chain that was mended afterwards");
        restart(0);
    }
    serve_one();
}

TEST(a_chain_may_have_the_most_segments_and_no_more)
{
    ring.desc[0] =
        (struct vring_desc){TABLE, (VIRTQ_SEGMENTS_MAX + 1) * sizeof(*table), INDIRECT, 0};
    for (unsigned i = 0; i <= VIRTQ_SEGMENTS_MAX; i++)
        table[i] = (struct vring_desc){DATA, 1, i + 1 < VIRTQ_SEGMENTS_MAX ? NEXT : 0, i + 1};
    serve_one();
    assert_int_equal(request.readable.count, VIRTQ_SEGMENTS_MAX);

    table[VIRTQ_SEGMENTS_MAX - 1].flags = NEXT;
    offer(0);
    assert_breaks("one segment too many");
}

TEST(the_available_ring_is_not_believed)
{
    offer(SIZE);
    assert_breaks("a head past the table");
    restart(0);
    ring.avail->idx = SIZE + 1;
    assert_breaks("an index too far ahead");
    restart(5);
    ring.avail->idx = 4;
    assert_breaks("an index that went back");
}

TEST(no_more_is_in_flight_than_the_queue_holds)
{
    for (int i = 0; i < SIZE; i++) {
        offer(0);
        assert_true(virtq_pop(&queue, &request));
    }
    offer(0);
    assert_false(virtq_pop(&queue, &request));
    assert_false(queue.running);
}

TEST(a_bad_layout_never_runs)
{
    static const struct virtq_layout layouts[] = {
        {0, {0}, {0}, {0}},
        {3, {0}, {0}, {0}},
        {2 * VIRTQ_SIZE_MAX, {0}, {0}, {0}},
        {SIZE, {8}, {0}, {0}},
        {SIZE, {0}, {1}, {0}},
        {SIZE, {0}, {0}, {2}},
        {SIZE, {RAM_SIZE - 16 * SIZE + 16}, {0}, {0}},
        {SIZE, {0}, {RAM_SIZE - 4 - 2 * SIZE}, {0}}, /* no room for used_event */
        {SIZE, {0}, {0}, {RAM_SIZE - 4 - 8 * SIZE}}, /* no room for avail_event */
    };

    for (size_t i = 0; i < ARRAY_SIZE(layouts); i++) {
        virtq_start(&queue, &layouts[i], 0);
        assert_breaks("a bad layout");
    }
}

TEST(results_show_only_once_published_and_indices_wrap)
{
    restart(UINT16_MAX);
    offer(3);
    offer(6);
    assert_true(virtq_pop(&queue, &request) && virtq_pop(&queue, &request));
    virtq_unpop(&queue, 1);
    assert_true(virtq_pop(&queue, &request));
    virtq_push(&queue, request.head, 60);
    virtq_push(&queue, 3, 30);
    assert_int_equal(ring.used->idx, UINT16_MAX);

    virtq_publish(&queue);
    assert_int_equal(ring.used->idx, 1);
    assert_int_equal(ring.used->ring[SIZE - 1].id, 6);
    assert_int_equal(ring.used->ring[0].len, 30);
}

TEST(without_event_indices_a_flag_stops_interrupts)
{
    serve_one();
    assert_true(was_interrupted());
    ring.avail->flags = VRING_AVAIL_F_NO_INTERRUPT;
    serve_one();
    assert_false(was_interrupted());
}

TEST(event_indices_time_interrupts_and_kicks)
{
    queue.event_index = true;
    vring_used_event(&ring) = 2;
    for (int i = 0; i < 5; i++) {
        serve_one();
        assert_int_equal(was_interrupted(), i == 2);
    }
    assert_false(virtq_pop(&queue, &request));
    assert_memory_equal(&ring.used->ring[SIZE], &(uint16_t){5}, sizeof(uint16_t));
}

int main(void)
{
    return unit_run(setup, teardown);
}
