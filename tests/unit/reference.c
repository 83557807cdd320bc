/* The spellings of an image's name. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <string.h>

#include <cmocka.h>

#include "image/reference.h"

#define DIGEST "sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"

static void names_are_read_as_docker_reads_them(void **state)
{
    static const struct {
        const char *text, *registry, *repository, *version, *name;
    } cases[] = {
        {"debian", "docker.io", "library/debian", "latest", "debian:latest"},
        {"docker.io/library/debian:12", "docker.io", "library/debian", "12", "debian:12"},
        {"index.docker.io/me/a__b--c", "docker.io", "me/a__b--c", "latest", "me/a__b--c:latest"},
        {"localhost/app", "localhost", "app", "latest", "localhost/app:latest"},
        {"host:5000/a/b:V_1.0", "host:5000", "a/b", "V_1.0", "host:5000/a/b:V_1.0"},
        {"[::1]:5000/a", "[::1]:5000", "a", "latest", "[::1]:5000/a:latest"},
        {"r.test/library/a:1@" DIGEST, "r.test", "library/a", DIGEST, "r.test/library/a@" DIGEST},
    };
    struct reference reference;
    struct error err;

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        assert_int_equal(reference_parse(&reference, cases[i].text, &err), 0);
        assert_string_equal(reference.registry, cases[i].registry);
        assert_string_equal(reference.repository, cases[i].repository);
        assert_string_equal(reference.version, cases[i].version);
        assert_string_equal(reference.name, cases[i].name);
    }
}

static void bad_names_are_refused(void **state)
{
    static const char *const cases[] = {
        "",    "Debian", "a b",   "a/../b", "../a",        "a//b",          "a/",        "a:",
        "a:-", "a:b/",   "a+b:c", "a@b",    "a@sha256:12", "u@host.test/a", "h.test?/a", "-a",
    };
    struct reference reference;
    struct error err;
    char long_name[300] = "";

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        assert_int_equal(reference_parse(&reference, cases[i], &err), -1);
    memset(long_name, 'a', sizeof(long_name) - 1);
    assert_int_equal(reference_parse(&reference, long_name, &err), -1);
    assert_non_null(strstr(err.text, "limit of 255 bytes"));
}

static void paths_are_known_by_their_spelling(void **state)
{
    (void)state;
    assert_true(reference_is_path("root.tar") && reference_is_path("a/b.tar.zst"));
    assert_true(reference_is_path("./layout") && reference_is_path("/layout"));
    assert_false(reference_is_path("base") || reference_is_path("library/tar"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_are_read_as_docker_reads_them),
        cmocka_unit_test(bad_names_are_refused),
        cmocka_unit_test(paths_are_known_by_their_spelling),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
