/* The virtqueue walker and the network's frames, on rings that the guest rewrites as it likes. */
#include <string.h>
#include <sys/param.h>

#include "devices/net/frames.h"
#include "tests/fuzz/fuzz.h"

#define REGION_SIZE (4 * KIB) /* there are two, which are neighbours only for the guest */

static void use(struct virtq *queue, struct virtq_request *request, size_t size)
{
    static char scratch[UINT8_MAX];
    struct iovec storage[UINT8_MAX];
    struct cursor front;
    struct slice frame;
    bool offloaded;
    uint8_t *status = cursor_take_last(&request->writable);

    if (status)
        *status = 0;
    if (cursor_split(&request->writable, size, &front, storage))
        require(cursor_write(&front, scratch, size) && !front.left && !front.count);
    cursor_limit(&request->writable, 3 * size);
    while (request->writable.left)
        require(cursor_write(&request->writable, scratch, MIN(size, request->writable.left)));
    if (frames_unwrap(request, &frame, &offloaded))
        while (frame.size)
            require(slice_take(&frame, scratch, MIN(sizeof(scratch), frame.size)));
    virtq_push(queue, request->head, 0);
}

static void deliver(struct virtq *queue, struct input *step)
{
    uint64_t features = input_number(step, 2);
    struct iovec bytes = {(void *)step->at, step->left};
    struct slice all = {&bytes, 0, step->left};

    frames_deliver(queue, features, &(struct netstack_frame){.head = all, .body = all});
}

void fuzz_one(struct input *script)
{
    AUTO_FREE char *low = must_alloc(REGION_SIZE), *high = must_alloc(REGION_SIZE);
    struct guest_memory memory = {
        2, {{GPA(0), REGION_SIZE, low, -1, 0}, {GPA(REGION_SIZE), REGION_SIZE, high, -1, 0}}};
    struct virtq queue = {.name = "fuzz", .memory = &memory, .call_fd = -1};
    struct virtq_request request;
    struct virtq_layout layout;
    struct input step;

    for (char letter; (letter = input_step(script, &step)); virtq_publish(&queue)) {
        if (letter == 'w') {
            struct gpa address = GPA(input_number(&step, 2));
            void *place = guest_memory_at(&memory, address, step.left);
            if (place)
                memcpy(place, step.at, step.left);
        } else if (letter == 's') {
            input_fill(&step, &layout, sizeof(layout));
            queue.event_index = input_number(&step, 1);
            virtq_start(&queue, &layout, input_number(&step, 2));
        } else if (letter == 'p' && virtq_pop(&queue, &request)) {
            use(&queue, &request, input_number(&step, 1));
        } else if (letter == 'd') {
            deliver(&queue, &step);
        }
        assert(!queue.in_flight);
    }
}
