#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "boot/layout.h"
#include "tests/unit/unit.h"
#include "vmm/snapshot_ram.h"

#define SIZE (16 * MIB)
#define PRIVATE_AT (4 * MIB)
#define FREE_AT (8 * MIB)
#define ORDINARY_AT (SIZE - GUEST_PAGE)

static struct guest {
    struct ram ram;
    struct paravirt paravirt;
    struct buffer lent;
} guests[3];

static struct guest *new_guest(unsigned index)
{
    struct guest *guest = memset(&guests[index], 0, sizeof(*guest));
    struct ram *ram = &guest->ram;

    *ram = (struct ram){.fd = memfd_create("ram", 0), .size = SIZE};
    assert_int_equal(ftruncate(ram->fd, SIZE), 0);
    ram->host = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, ram->fd, 0);
    ram->memory = (struct guest_memory){1, {{GPA(0), SIZE, ram->host, ram->fd, 0}}};
    guest->paravirt.ram = ram;
    return guest;
}

static void name_range(struct guest *guest, uint16_t port, uint64_t address, uint64_t size)
{
    paravirt_write(&guest->paravirt, PARAVIRT_FIRST, (uint32_t)(address / GUEST_PAGE));
    paravirt_write(&guest->paravirt, port, (uint32_t)(size / GUEST_PAGE));
}

static struct guest *booted_guest(void)
{
    struct guest *guest = new_guest(0);

    stpcpy(guest->ram.host + PRIVATE_AT, "private");
    stpcpy(guest->ram.host + FREE_AT, "free");
    stpcpy(guest->ram.host + ORDINARY_AT, "ordinary");
    guest->paravirt.wants_ready = true;
    name_range(guest, PARAVIRT_PRIVATE, PRIVATE_AT, 3 * MIB);
    name_range(guest, PARAVIRT_FREE, FREE_AT, MIB);
    assert_true(paravirt_write(&guest->paravirt, PARAVIRT_READY, 0));
    return guest;
}

/* Returns the file. */
static int copy(const struct guest *from, struct guest *to)
{
    int file = memfd_create("snapshot", 0);
    struct buffer list = {0};

    assert_int_equal(ftruncate(file, SIZE), 0);
    assert_int_equal(snapshot_ram_save(&from->paravirt, &from->lent, file, &list, NULL), 0);

    const struct snapshot_extent *extents = (void *)buffer_bytes(&list);
    size_t count = list.length / sizeof(*extents);
    assert_true(snapshot_ram_check(extents, count, SIZE));
    assert_int_equal(snapshot_ram_restore(&to->paravirt, file, extents, count, NULL), 0);
    buffer_free(&list);
    return file;
}

static char byte_of(int fd, uint64_t offset)
{
    char byte;

    assert_int_equal(pread(fd, &byte, 1, (off_t)offset), 1);
    return byte;
}

TEST(devices_see_ordinary_pages_while_private_ones_stay_so_and_free_ones_are_left_out)
{
    struct guest *clone = new_guest(1);
    AUTO_CLOSE int file = copy(booted_guest(), clone);
    struct stat status;

    assert_string_equal(clone->ram.host + PRIVATE_AT, "private");
    assert_string_equal(clone->ram.host + FREE_AT, "");
    assert_int_equal(byte_of(clone->ram.fd, ORDINARY_AT), 'o');
    assert_int_equal(byte_of(clone->ram.fd, PRIVATE_AT), 0);
    clone->ram.host[PRIVATE_AT] = 'm';
    assert_int_equal(byte_of(file, PRIVATE_AT), 'p');
    fstat(file, &status);
    assert_true((uint64_t)status.st_blocks * S_BLKSIZE < SIZE / 2);
}

TEST(a_page_that_a_device_was_lent_is_shared_amid_private_ones)
{
    struct guest *guest = booted_guest(), *clone = new_guest(1);
    struct ram_range across_two_pages = {PRIVATE_AT + 2 * GUEST_PAGE - 1, 2};

    stpcpy(guest->ram.host + PRIVATE_AT + GUEST_PAGE, "lent");
    buffer_append(&guest->lent, &across_two_pages, sizeof(across_two_pages));
    close(copy(guest, clone));
    buffer_free(&guest->lent);
    assert_int_equal(byte_of(clone->ram.fd, PRIVATE_AT + GUEST_PAGE), 'l');
    for (uint64_t page = 0; page < 4; page++) {
        clone->ram.host[PRIVATE_AT + page * GUEST_PAGE] = 'w';
        assert_int_equal(byte_of(clone->ram.fd, PRIVATE_AT + page * GUEST_PAGE),
                         page == 1 || page == 2 ? 'w' : 0);
    }
}

TEST(a_restored_guest_saves_what_it_wrote_to_either_kind_of_page)
{
    struct guest *clone = new_guest(1), *second = new_guest(2);

    close(copy(booted_guest(), clone));
    stpcpy(clone->ram.host + PRIVATE_AT + GUEST_PAGE, "changed");
    stpcpy(clone->ram.host + FREE_AT, "used");
    close(copy(clone, second));
    assert_string_equal(second->ram.host + PRIVATE_AT, "private");
    assert_string_equal(second->ram.host + PRIVATE_AT + GUEST_PAGE, "changed");
    assert_string_equal(second->ram.host + FREE_AT, "used");
}

TEST(pages_count_as_free_only_until_the_guest_goes_on)
{
    struct guest *guest = booted_guest(), *clone = new_guest(1);

    paravirt_resume(&guest->paravirt);
    name_range(guest, PARAVIRT_FREE, ORDINARY_AT, GUEST_PAGE);
    assert_false(paravirt_write(&guest->paravirt, PARAVIRT_READY, 0));
    close(copy(guest, clone));
    assert_string_equal(clone->ram.host + FREE_AT, "free");
    assert_string_equal(clone->ram.host + ORDINARY_AT, "ordinary");
}

TEST(ranges_outside_ram_out_of_order_or_beyond_the_limit_are_ignored)
{
    struct guest *guest = new_guest(0);

    guest->paravirt.wants_ready = true;
    name_range(guest, PARAVIRT_FREE, SIZE - GUEST_PAGE, 2 * GUEST_PAGE);
    name_range(guest, PARAVIRT_FREE, MIB, MIB);
    name_range(guest, PARAVIRT_PRIVATE, 0, 4 * MIB);
    assert_int_equal(guest->paravirt.range_count, 1);
    for (int i = 0; i < PARAVIRT_RANGES_MAX; i++)
        name_range(guest, PARAVIRT_FREE, 2 * MIB, 0);
    assert_int_equal(guest->paravirt.range_count, PARAVIRT_RANGES_MAX);
}

TEST(extents_that_overlap_overflow_or_split_a_page_are_refused)
{
    const struct snapshot_extent bad[][2] = {
        {{{0, MIB}, false}, {{MIB - GUEST_PAGE, MIB}, true}},
        {{{0, MIB}, false}, {{SIZE, GUEST_PAGE}, true}},
        {{{0, MIB}, false}, {{MIB, -MIB}, false}},
        {{{0, MIB}, false}, {{MIB + 1, GUEST_PAGE}, true}},
    };

    for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
        assert_false(snapshot_ram_check(bad[i], 2, SIZE));
}

int main(void)
{
    return unit_run(NULL, NULL);
}
