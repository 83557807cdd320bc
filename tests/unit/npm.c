/* The registry and its login, as the user's ~/.npmrc gives them. */
#include <fcntl.h>

#include "base/file.h"
#include "core/agent/npm.h"
#include "tests/unit/unit.h"

#define REGISTRY "registry=https://npm.test/a/b\n"
#define ME_AND_PASSWORD "bWU6cEA/Pw==" /* me:p@?? */

static struct pool pool;

static struct npm_settings read_npmrc(const char *text)
{
    struct npm_settings settings = {0};
    struct error err;
    int home = file_open_dir(getenv("HOME"), &err);

    assert_int_equal(file_replace(home, ".npmrc", text, strlen(text), &err), 0);
    assert_int_equal(npm_read_settings(&pool, &settings, &err), 0);
    close(home);
    return settings;
}

static void assert_login(const char *text, const char *key, const char *value)
{
    struct npm_settings settings = read_npmrc(text);

    assert_string_equal(settings.registry, "https://npm.test/a/b/");
    assert_non_null(settings.login);
    assert_string_equal(settings.login->key, key);
    assert_string_equal(settings.login->value, value);
    assert_string_equal(settings.login->server, "npm.test:443");
}

TEST(each_form_of_login_is_found)
{
    setenv("TOKEN", "t", true);
    assert_login(REGISTRY "//npm.test/a/b/:_authToken=\"<${TOKEN}>\"", "//npm.test/a/b/:_authToken",
                 "<t>");
    assert_login(REGISTRY "//npm.test/:_authToken=far\n//npm.test/a:_auth=near",
                 "//npm.test/a:_auth", "near");
    assert_login(REGISTRY "//npm.test/:username=me\n//npm.test/:_password=cEA/Pw==",
                 "//npm.test/:_auth", ME_AND_PASSWORD);
    assert_login("registry=https://me:p%40%3f%3F@npm.test/a/b/", "//npm.test/a/b/:_auth",
                 ME_AND_PASSWORD);
}

TEST(a_login_is_for_its_own_registry_and_only_over_tls)
{
    struct npm_settings plain = read_npmrc("registry=http://me:password@npm.test");

    assert_true(plain.withholds_login && !plain.login);
    assert_string_equal(plain.registry, "http://npm.test/");
    assert_null(read_npmrc(REGISTRY "//npm.test.other/:_authToken=t\n//npm.test/c/:_auth=t").login);
    assert_null(read_npmrc(REGISTRY "//npm.test/:_authToken=${NOT_SET}").login);
}

static int make_home(void **state)
{
    char *home = pool_format(&pool, "%s/homeXXXXXX", getenv("TMPDIR") ?: "/tmp");

    *state = home;
    return mkdtemp(home) ? setenv("HOME", home, true) : -1;
}

static int remove_home(void **state)
{
    int result = file_remove_tree(*state, &(struct error){0});

    pool_free(&pool);
    return result;
}

int main(void)
{
    return unit_run(make_home, remove_home);
}
