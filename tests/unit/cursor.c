/* virtio/cursor, over every way of cutting a few bytes into buffers. */
#include <string.h>

#include "tests/unit/unit.h"
#include "virtio/cursor.h"

#define TEXT "abcdef"
#define LENGTH (sizeof(TEXT) - 1)

/* Each buffer is an allocation of its own, so that ASan sees a step past any of them. */
static struct iovec original[LENGTH], working[LENGTH];

/* Bit i of `cuts` ends a buffer after byte i. */
static struct cursor scatter(unsigned cuts)
{
    unsigned count = 0;

    for (size_t start = 0, end = 1; end <= LENGTH; end++) {
        if (end < LENGTH && !(cuts & BIT(end - 1)))
            continue;
        free(original[count].iov_base);
        original[count++] =
            (struct iovec){memcpy(must_alloc(end - start), &TEXT[start], end - start), end - start};
        start = end;
    }
    memcpy(working, original, sizeof(working));
    return (struct cursor){working, count, LENGTH};
}

static void assert_holds(const struct cursor *cursor, const char *expected, size_t size)
{
    assert_int_equal(cursor->left, size);
    for (unsigned i = 0; i < cursor->count; i++) {
        assert_in_range(cursor->iov[i].iov_len, 1, size);
        assert_memory_equal(cursor->iov[i].iov_base, expected, cursor->iov[i].iov_len);
        expected += cursor->iov[i].iov_len;
        size -= cursor->iov[i].iov_len;
    }
    assert_int_equal(size, 0);
}

#define EVERY_CASE(check)                                                                          \
    static void check##_in(struct cursor cursor, size_t size);                                     \
    TEST(check)                                                                                    \
    {                                                                                              \
        for (unsigned cuts = 0; cuts < BIT(LENGTH - 1); cuts++)                                    \
            for (size_t size = 0; size <= LENGTH; size++)                                          \
                check##_in(scatter(cuts), size);                                                   \
    }                                                                                              \
    static void check##_in(struct cursor cursor, size_t size)

EVERY_CASE(a_read_takes_from_the_front)
{
    char got[LENGTH];

    assert_true(cursor_read(&cursor, got, size));
    assert_memory_equal(got, TEXT, size);
    assert_holds(&cursor, &TEXT[size], LENGTH - size);
}

EVERY_CASE(a_write_changes_only_the_front)
{
    struct cursor whole = {original, cursor.count, LENGTH};
    char expected[] = TEXT;

    assert_true(cursor_write(&cursor, "UVWXYZ", size));
    assert_holds(&cursor, &TEXT[size], LENGTH - size);
    assert_holds(&whole, memcpy(expected, "UVWXYZ", size), LENGTH);
}

EVERY_CASE(a_split_gives_both_parts)
{
    struct iovec storage[LENGTH];
    struct cursor front;

    assert_true(cursor_split(&cursor, size, &front, storage));
    assert_holds(&front, TEXT, size);
    assert_holds(&cursor, &TEXT[size], LENGTH - size);
}

EVERY_CASE(the_end_can_be_cut_off)
{
    cursor_limit(&cursor, size);
    assert_holds(&cursor, TEXT, size);

    const uint8_t *last = cursor_take_last(&cursor);
    assert_int_equal(last ? *last : 0, size ? TEXT[size - 1] : 0);
    assert_holds(&cursor, TEXT, size ? size - 1 : 0);
}

EVERY_CASE(asking_for_too_much_does_nothing)
{
    struct iovec storage[LENGTH + 1];
    char bytes[LENGTH + 1] = {0};
    size_t left = LENGTH - size;
    struct cursor front;

    assert_true(cursor_skip(&cursor, size));
    assert_false(cursor_read(&cursor, bytes, left + 1));
    assert_false(cursor_write(&cursor, bytes, left + 1));
    assert_false(cursor_split(&cursor, left + 1, &front, storage));
    assert_false(cursor_skip(&cursor, SIZE_MAX));
    cursor_limit(&cursor, SIZE_MAX);
    assert_holds(&cursor, &TEXT[size], left);
}

int main(void)
{
    return unit_run(NULL, NULL);
}
