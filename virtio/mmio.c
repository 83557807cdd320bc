#include "virtio/mmio.h"

#include <linux/virtio_mmio.h>
#include <string.h>

#define MAGIC 0x74726976 /* "virt" */
#define MODERN 2

static uint32_t get_half(uint64_t whole, uint32_t half)
{
    return half < 2 ? (uint32_t)(whole >> 32 * half) : 0;
}

static void set_half(uint64_t *whole, uint32_t half, uint32_t value)
{
    if (half < 2)
        *whole = (*whole & ~((uint64_t)UINT32_MAX << 32 * half)) | (uint64_t)value << 32 * half;
}

static uint32_t read_register(const struct mmio *mmio, uint64_t offset)
{
    const struct mmio_state *state = &mmio->state;
    bool has_queue = state->queue_select < mmio->queue_count;

    switch (offset) {
    case VIRTIO_MMIO_MAGIC_VALUE:
        return MAGIC;
    case VIRTIO_MMIO_VERSION:
        return MODERN;
    case VIRTIO_MMIO_DEVICE_ID:
        return mmio->id;
    case VIRTIO_MMIO_VENDOR_ID:
        return MMIO_VENDOR;
    case VIRTIO_MMIO_DEVICE_FEATURES:
        return get_half(state->offered, state->offered_select);
    case VIRTIO_MMIO_QUEUE_NUM_MAX:
        return has_queue ? mmio->queue_size_max : 0;
    case VIRTIO_MMIO_QUEUE_READY:
        return has_queue && state->queues[state->queue_select].ready;
    case VIRTIO_MMIO_INTERRUPT_STATUS: /* interrupts pass us by, and have no other cause */
        return VIRTIO_MMIO_INT_VRING;
    case VIRTIO_MMIO_STATUS:
        return state->status;
    case VIRTIO_MMIO_SHM_LEN_LOW: /* there is no such region */
    case VIRTIO_MMIO_SHM_LEN_HIGH:
    case VIRTIO_MMIO_SHM_BASE_LOW:
    case VIRTIO_MMIO_SHM_BASE_HIGH:
        return UINT32_MAX;
    default:
        return 0;
    }
}

void mmio_read(const struct mmio *mmio, uint64_t offset, void *data, uint32_t size)
{
    uint64_t in_config = offset - VIRTIO_MMIO_CONFIG;

    memset(data, 0, size);
    if (in_config < MMIO_CONFIG_SIZE)
        memcpy(data, mmio->state.config + in_config, MIN(size, MMIO_CONFIG_SIZE - in_config));
    else if (size == sizeof(uint32_t))
        memcpy(data, &(uint32_t){read_register(mmio, offset)}, size);
}

static int reset(struct mmio *mmio, struct error *err)
{
    struct mmio_state *state = &mmio->state;

    if (mmio_is_running(mmio) && mmio->ops->stop(mmio, err) < 0)
        return -1;
    state->accepted = state->status = 0;
    memset(state->queues, 0, sizeof(state->queues));
    return 0;
}

/* Only a reset takes a bit away (2.1.1), and the device runs only with features that it knows. */
static int add_status(struct mmio *mmio, uint32_t bits, struct error *err)
{
    struct mmio_state *state = &mmio->state;
    bool was_running = mmio_is_running(mmio);

    if (state->accepted & ~state->offered || !(state->accepted & BIT(VIRTIO_F_VERSION_1)))
        bits &= ~(uint32_t)VIRTIO_CONFIG_S_FEATURES_OK;
    if (!(state->status & VIRTIO_CONFIG_S_FEATURES_OK))
        bits &= ~(uint32_t)VIRTIO_CONFIG_S_DRIVER_OK;
    state->status |= bits;
    return mmio_is_running(mmio) && !was_running ? mmio->ops->start(mmio, err) : 0;
}

static void write_queue(struct mmio_queue *queue, uint64_t offset, uint32_t value)
{
    uint32_t half = offset / sizeof(value) % 2;

    switch (offset) {
    case VIRTIO_MMIO_QUEUE_NUM:
        queue->layout.size = value;
        break;
    case VIRTIO_MMIO_QUEUE_READY:
        queue->ready = value == 1;
        break;
    case VIRTIO_MMIO_QUEUE_DESC_LOW:
    case VIRTIO_MMIO_QUEUE_DESC_HIGH:
        set_half(&queue->layout.descriptors.value, half, value);
        break;
    case VIRTIO_MMIO_QUEUE_AVAIL_LOW:
    case VIRTIO_MMIO_QUEUE_AVAIL_HIGH:
        set_half(&queue->layout.available.value, half, value);
        break;
    case VIRTIO_MMIO_QUEUE_USED_LOW:
    case VIRTIO_MMIO_QUEUE_USED_HIGH:
        set_half(&queue->layout.used.value, half, value);
        break;
    default:
        break;
    }
}

int mmio_write(struct mmio *mmio, uint64_t offset, const void *data, uint32_t size,
               struct error *err)
{
    struct mmio_state *state = &mmio->state;
    uint32_t value;

    if (size != sizeof(value))
        return 0;
    memcpy(&value, data, sizeof(value));
    switch (offset) {
    case VIRTIO_MMIO_STATUS:
        return value ? add_status(mmio, value, err) : reset(mmio, err);
    case VIRTIO_MMIO_DEVICE_FEATURES_SEL:
        state->offered_select = value;
        break;
    case VIRTIO_MMIO_DRIVER_FEATURES_SEL:
        state->accepted_select = value;
        break;
    case VIRTIO_MMIO_DRIVER_FEATURES:
        if (!(state->status & VIRTIO_CONFIG_S_FEATURES_OK))
            set_half(&state->accepted, state->accepted_select, value);
        break;
    case VIRTIO_MMIO_QUEUE_SEL:
        state->queue_select = value;
        break;
    case VIRTIO_MMIO_QUEUE_NOTIFY:
        if (mmio->ops->notify && mmio_is_running(mmio) && value < mmio->queue_count)
            mmio->ops->notify(mmio, value);
        break;
    default:
        if (!mmio_is_running(mmio) && state->queue_select < mmio->queue_count)
            write_queue(&state->queues[state->queue_select], offset, value);
    }
    return 0;
}
