/* Which changes make a Dockerfile be built again. */
#include <fcntl.h>

#include "base/file.h"
#include "core/dockerfile/inputs.h"
#include "proto/image_path.h"
#include "tests/unit/unit.h"

static struct pool pool;

static void assert_inputs(const char *dockerfile, const char *images, const char *sources)
{
    struct inputs inputs = inputs_find(&pool, dockerfile);

    assert_string_equal(texts_join(&pool, inputs.images, "<", ">"), images);
    assert_string_equal(texts_join(&pool, inputs.sources, "<", ">"), sources);
}

TEST(a_stage_is_no_image)
{
    assert_inputs("FROM --platform=linux/amd64 a:1 AS Base\nfrom base\nCOPY --from=0 x y\n"
                  "COPY --from=b x y\nRUN --mount=type=bind,from=c,target=/c true",
                  "<a:1><b><c>", "");
}

TEST(sources_are_found_in_each_form)
{
    assert_inputs("  copy --chown=1:1 a \\ \n# note\n\n\tb*.txt /to/\nADD [\"c d\", \"/to\"]\n"
                  "RUN --mount=type=cache,target=/x --mount=target=/e,source=e true\n# COPY f /\n"
                  "RUN echo --mount=source=g \\\n COPY h /",
                  "", "<a><b*.txt><c d><e>");
}

TEST(what_only_the_builder_understands_means_everything)
{
    assert_inputs("COPY $DIR /to", "", "<.>");
    assert_inputs("COPY \"a b\" /to", "", "<.><.>");
    assert_inputs("RUN --mount=target=/src make", "", "<.>");
    assert_inputs("# escape=`\nFROM a", "<a>", "<.>");
}

/* Whether a new file at `path`, in a new context, changes the hash. */
static bool counts(const char *source, const char *ignored, const char *path)
{
    char *context = mkdtemp(pool_format(&pool, "%s/contextXXXXXX", getenv("TMPDIR") ?: "/tmp"));
    struct error err;

    context = pool_adopt(&pool, realpath(context, NULL));
    close(file_open_dir(pool_format(&pool, "%s/src/deep", context), &err));
    assert_int_equal(symlink("src", pool_format(&pool, "%s/link", context)), 0);

    uint64_t before = inputs_hash_sources(0, TEXTS(source), context, ignored);
    close(creat(pool_format(&pool, "%s/%s", context, path), 0600));

    uint64_t after = inputs_hash_sources(0, TEXTS(source), context, ignored);
    file_remove_tree(context, &err);
    return before != after;
}

TEST(only_what_is_copied_counts)
{
    assert_true(counts("./src/", "", "src/deep/a"));
    assert_true(counts("/*.txt", "", ".a.txt"));
    assert_true(counts("./", "", "a"));
    assert_true(counts("link/deep", "", "src/deep/a"));
    assert_false(counts("src", "", "a"));
    assert_false(counts("*.txt", "", "src/a.txt"));
}

TEST(what_is_ignored_does_not_count_unless_it_may_be_excepted)
{
    assert_false(counts(".", "# note\n/src/\n!README", "src/deep/a"));
    assert_false(counts("*", "**/*.log", "src/deep/a.log"));
    assert_true(counts(".", "*.log", "src/a.log"));
    assert_true(counts(".", "src\n!src/deep/a", "src/deep/a"));
    assert_true(counts(".", "*\n!**/a", "src/deep/a"));
}

TEST(a_dockerfile_is_known_by_its_name)
{
    struct texts such =
        TEXTS("./Dockerfile", "/a/Containerfile", "./Dockerfile.dev", "./a.dockerfile");
    struct texts others =
        TEXTS("me/dockerfile", "./Dockerfile.tar.gz", "./Dockerfile/a", "./dockerfiles");

    FOR_EACH (path, such)
        assert_true(reference_is_dockerfile(path));
    FOR_EACH (path, others)
        assert_false(reference_is_dockerfile(path));
}

static int free_pool(void **state)
{
    (void)state;
    pool_free(&pool);
    return 0;
}

int main(void)
{
    return unit_run(NULL, free_pool);
}
