#include <linux/virtio_mmio.h>
#include <string.h>

#include "tests/unit/unit.h"
#include "virtio/mmio.h"

#define OFFERED (BIT(VIRTIO_F_VERSION_1) | BIT(5))
#define FEATURES_OK VIRTIO_CONFIG_S_FEATURES_OK
#define DRIVER_OK VIRTIO_CONFIG_S_DRIVER_OK

static struct mmio *mmio; /* on the heap, so that ASan sees any access beside it */
static int starts, stops, notified;

static int start(struct mmio *device, struct error *err)
{
    (void)device, (void)err;
    assert_int_equal(starts++, stops);
    return 0;
}

static int stop(struct mmio *device, struct error *err)
{
    (void)device, (void)err;
    assert_int_equal(++stops, starts);
    return 0;
}

static void notify(struct mmio *device, unsigned queue)
{
    assert_true(queue < device->queue_count && starts > stops);
    notified++;
}

static int setup(void **state)
{
    static const struct mmio_ops ops = {start, stop, notify};

    (void)state;
    free(mmio);
    mmio = must_alloc(sizeof(*mmio));
    *mmio = (struct mmio){&ops, 2, 2, 128, .state = {.offered = OFFERED, .config = "abcd"}};
    starts = stops = notified = 0;
    return 0;
}

static uint32_t get(uint64_t offset)
{
    uint32_t value;

    mmio_read(mmio, offset, &value, sizeof(value));
    return value;
}

static void put(uint64_t offset, uint32_t value)
{
    assert_int_equal(mmio_write(mmio, offset, &value, sizeof(value), NULL), 0);
}

static void negotiate(uint64_t features)
{
    for (uint32_t half = 0; half < 2; half++) {
        put(VIRTIO_MMIO_DRIVER_FEATURES_SEL, half);
        put(VIRTIO_MMIO_DRIVER_FEATURES, (uint32_t)(features >> 32 * half));
    }
    put(VIRTIO_MMIO_STATUS, FEATURES_OK);
}

TEST(a_running_device_has_its_queues_and_features_frozen)
{
    negotiate(OFFERED);
    put(VIRTIO_MMIO_QUEUE_SEL, 1);
    put(VIRTIO_MMIO_QUEUE_DESC_LOW, 0x1000);
    put(VIRTIO_MMIO_QUEUE_DESC_HIGH, 2);
    put(VIRTIO_MMIO_STATUS, FEATURES_OK | DRIVER_OK);
    put(VIRTIO_MMIO_QUEUE_DESC_LOW, 0x5000);
    negotiate(0);
    assert_int_equal(starts, 1);
    assert_true(mmio_is_running(mmio));
    assert_int_equal(mmio->state.accepted, OFFERED);
    assert_int_equal(mmio->state.queues[1].layout.descriptors.value, 0x200001000);

    put(VIRTIO_MMIO_STATUS, 0);
    assert_int_equal(stops, 1);
    assert_int_equal(mmio->state.queues[1].layout.descriptors.value, 0);
}

TEST(features_that_are_legacy_or_not_offered_keep_it_from_starting)
{
    const uint64_t refused[] = {BIT(5), OFFERED | BIT(6)};

    for (size_t i = 0; i < ARRAY_SIZE(refused); i++) {
        negotiate(refused[i]);
        put(VIRTIO_MMIO_STATUS, FEATURES_OK | DRIVER_OK);
        assert_int_equal(get(VIRTIO_MMIO_STATUS), 0);
    }
    assert_int_equal(starts, 0);
}

TEST(selectors_out_of_range_select_nothing)
{
    put(VIRTIO_MMIO_QUEUE_SEL, 2);
    put(VIRTIO_MMIO_QUEUE_READY, 1);
    put(VIRTIO_MMIO_DEVICE_FEATURES_SEL, 2);
    assert_int_equal(get(VIRTIO_MMIO_QUEUE_NUM_MAX), 0);
    assert_int_equal(get(VIRTIO_MMIO_QUEUE_READY), 0);
    assert_int_equal(get(VIRTIO_MMIO_DEVICE_FEATURES), 0);
}

TEST(the_configuration_reads_at_any_width_and_ends_in_zeros)
{
    char bytes[8];

    mmio_read(mmio, VIRTIO_MMIO_CONFIG + 1, bytes, 2);
    assert_memory_equal(bytes, "bc", 2);
    mmio->state.config[MMIO_CONFIG_SIZE - 1] = 'z';
    mmio_read(mmio, VIRTIO_MMIO_CONFIG + MMIO_CONFIG_SIZE - 1, bytes, 8);
    assert_memory_equal(bytes, "z\0\0\0\0\0\0", 8);
}

TEST(no_sequence_of_accesses_breaks_the_order_of_starts_and_stops)
{
    const uint64_t values[] = {0, 1, 2, 3, 32, FEATURES_OK, DRIVER_OK, 0x80000000, UINT64_MAX};

    srandom(1);
    for (int i = 0; i < 1000000; i++) {
        uint64_t offset = random() % 8 ? random() % 0x2c * 4 : random() % MMIO_SIZE;
        uint32_t size = random() % 8 ? 4 : 1U << random() % 4;
        uint64_t value = values[random() % ARRAY_SIZE(values)];

        mmio_write(mmio, offset, &value, size, NULL);
        mmio_read(mmio, offset, &value, size);
    }
    assert_true(stops > 0 && notified > 0);
}

TEST(the_absent_shared_memory_region_reads_as_ones)
{
    for (uint64_t at = VIRTIO_MMIO_SHM_LEN_LOW; at <= VIRTIO_MMIO_SHM_BASE_HIGH; at += 4)
        assert_int_equal(get(at), UINT32_MAX);
}

int main(void)
{
    return unit_run(setup, NULL);
}
