#include <sys/mman.h>
#include <unistd.h>

#include "base/fd.h"
#include "image/store.h"
#include "supervisor/machine_disk.h"
#include "tests/unit/unit.h"

#define SIZE GIB
#define SUPERBLOCK_AT 1024
#define TABLE_AT MIB

/* A template of the test's own. */
int image_make_disk(int fd, uint64_t size, bool journal, struct error *err)
{
    (void)journal, (void)err;
    assert_int_equal(ftruncate(fd, (off_t)size), 0);
    assert_int_equal(pwrite(fd, "super", 5, SUPERBLOCK_AT), 5);
    assert_int_equal(pwrite(fd, "table", 5, TABLE_AT), 5);
    return 0;
}

static bool is_new_after_writing(char byte, off_t at)
{
    AUTO_CLOSE int disk = memfd_create("disk", 0);

    image_make_disk(disk, SIZE, false, NULL);
    assert_int_equal(pwrite(disk, &byte, 1, at), 1);
    return machine_disk_check_new(disk, &(struct error){0}) == 0;
}

TEST(a_disk_is_new_as_long_as_only_its_superblock_has_changed)
{
    assert_true(is_new_after_writing('x', SUPERBLOCK_AT));
    assert_true(is_new_after_writing(0, SIZE / 2));
    assert_false(is_new_after_writing('x', TABLE_AT));
    assert_false(is_new_after_writing('x', 4 * KIB));
    assert_false(is_new_after_writing('x', SIZE - 1));
}

TEST(only_a_disk_that_shows_holes_is_identified)
{
    AUTO_CLOSE int disk = memfd_create("disk", 0);
    char superblock[MACHINE_DISK_SUPERBLOCK_SIZE];

    image_make_disk(disk, SIZE, false, NULL);
    assert_true(machine_disk_identify(disk, superblock));
    assert_string_equal(superblock, "super");
    assert_int_equal(ftruncate(disk, 4 * KIB), 0);
    assert_false(machine_disk_identify(disk, superblock));
}

int main(void)
{
    return unit_run(NULL, NULL);
}
