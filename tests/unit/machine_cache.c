#include <fcntl.h>
#include <glob.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/file.h"
#include "supervisor/machine_cache.h"
#include "tests/unit/unit.h"

static int setup(void **state)
{
    AUTO_FREE char *here = getcwd(NULL, 0);
    AUTO_FREE char *home = must_format("%s/home", here);

    (void)state;
    setenv("AGENTVM_HOME", home, 1);
    return file_remove_tree(home, NULL);
}

static struct machine_cache entry(int key)
{
    struct machine_cache cache;

    assert_int_equal(machine_cache_open(&cache, NULL), 0);
    machine_cache_add(&cache, &key, sizeof(key));
    return cache;
}

static void store(int key)
{
    struct machine_cache cache = entry(key);
    AUTO_CLOSE int file = machine_cache_begin(&cache, NULL);

    assert_int_equal(write(file, "x", 1), 1);
    machine_cache_make_room(&cache);
    assert_int_equal(machine_cache_store(&cache, file, NULL), 0);
}

static bool has(int key)
{
    struct machine_cache cache = entry(key);
    AUTO_CLOSE int file = machine_cache_find(&cache);

    return file >= 0;
}

static size_t file_count(void)
{
    glob_t found = {0};

    glob("home/*/starts/*", 0, NULL, &found);

    size_t count = found.gl_pathc;
    globfree(&found);
    return count;
}

TEST(a_file_is_found_only_under_its_key_and_only_once_stored)
{
    struct machine_cache cache = entry(1);
    AUTO_CLOSE int unfinished = machine_cache_begin(&cache, NULL);

    assert_true(unfinished >= 0);
    assert_int_equal(file_count(), 0);
    store(1);
    assert_true(has(1));
    assert_false(has(2));
}

TEST(a_file_that_was_written_to_is_not_used_and_gets_replaced)
{
    struct machine_cache cache = entry(1);

    store(1);

    AUTO_CLOSE int stored = machine_cache_find(&cache);
    AUTO_FREE char *path = must_format("/proc/self/fd/%d", stored);
    AUTO_CLOSE int damage = open(path, O_WRONLY);
    assert_int_equal(write(damage, "y", 1), 1);
    assert_false(has(1));
    store(1);
    assert_true(has(1));
}

TEST(the_cache_is_bounded_and_forgets_earlier_boots_of_the_host)
{
    close(openat(entry(0).dir, "earlier-0123456789abcdef", O_CREAT | O_WRONLY, 0600));
    store(0);
    assert_int_equal(file_count(), 1);
    for (int key = 1; key < 2 * MACHINE_CACHE_FILES_MAX; key++) {
        store(key);
        assert_true(has(key));
    }
    assert_int_equal(file_count(), MACHINE_CACHE_FILES_MAX);
}

int main(void)
{
    return unit_run(setup, NULL);
}
