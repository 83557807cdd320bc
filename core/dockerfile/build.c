#include "core/dockerfile/build.h"

#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>

#include "base/embed.h"
#include "base/file.h"
#include "base/hash.h"
#include "base/paths.h"
#include "base/text.h"
#include "core/dockerfile/inputs.h"
#include "core/files.h"
#include "core/launch.h"
#include "core/lifecycle.h"
#include "core/lock.h"
#include "core/script.h"
#include "guard/guard.h"
#include "image/layout.h"
#include "spec/hides.h"

#define NOTES                                                                                      \
    "builds" /* in the cache: a lock for each builder, and "HASH DIGEST" for each image            \
              */
#define NOTE_MAX KIB
#define TEXT_MAX MIB       /* of a Dockerfile or a .dockerignore */
#define CONTEXT "/context" /* build.sh knows these three paths too */
#define DOCKERFILE "/run/Dockerfile"
#define IGNORED "/run/dockerignore"

EMBED(dockerfile_script, "core/dockerfile/build.sh");
extern const char dockerfile_script[];

struct build {
    struct caller *caller;
    struct pool *pool;
    const struct options *options;
    const char *path, *context, *name, *builder;
    const char *dockerfile, *ignored; /* the texts */
    struct texts flags;               /* for buildah */
    struct texts hides;
    struct inputs inputs;
    const struct new_image *image; /* the result */
};

/* What the name leads to in the host's stores, or NULL. */
static const char *stored_digest(struct pool *pool, const char *name)
{
    struct reference reference;
    struct error absent;

    if (reference_parse(&reference, name, &absent) < 0)
        return NULL;
    for (enum store_kind kind = 0; kind < STORE_KINDS; kind++) {
        AUTO_FREE char *entry = store_entry_of_name(&reference);
        AUTO_FREE char *link = store_path(kind, entry, &absent);
        AUTO_FREE char *directory = link ? realpath(link, NULL) : NULL;

        if (directory)
            return pool_format(pool, DIGEST_PREFIX "%s", paths_name(directory));
    }
    return NULL;
}

/* A guest may have put a link to any file of the user's in its place, or a pipe. */
static const char *read_plain_file(struct pool *pool, const char *path, struct error *err)
{
    AUTO_CLOSE int fd = open(path, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    struct stat file;

    if (fd < 0 || fstat(fd, &file) < 0)
        return AS_NULL(error_errno(err, "cannot read %s", path));
    if (!S_ISREG(file.st_mode))
        return AS_NULL(error_usage(err, "%s is a link or the like, and not a regular file", path));

    const char *text = pool_adopt(pool, file_read_text(AT_FDCWD, fd_path(fd).text, TEXT_MAX, err));
    return text ?: AS_NULL(error_wrap(err, "%s", path));
}

/* The first that exists counts. One that is a link may lead elsewhere in the context. */
static const char *read_ignored(const struct build *build, struct error *err)
{
    struct pool *pool = build->pool;
    struct texts paths = TEXTS(pool_format(pool, "%s.dockerignore", build->path),
                               pool_format(pool, "%s/.containerignore", build->context),
                               pool_format(pool, "%s/.dockerignore", build->context));

    FOR_EACH (path, paths) {
        const char *real = pool_adopt(pool, realpath(path, NULL));

        if (real)
            return read_plain_file(pool, paths_is_within(real, build->context) ? real : path, err);
    }
    return "";
}

/* The context is no workspace, so what is written from the workspace's top is spelt out. */
static struct texts hides_for_builder(struct pool *pool, const struct spec *spec)
{
    struct texts hides = spec->hides;

    FOR_EACH (pattern, spec->hides) {
        const char *slash = strchr(pattern, '/');
        const char *below = guard_below(pattern, GUEST_WORKSPACE) ?: pattern + strspn(pattern, "/");

        if (spec->workspace && slash && slash[1] && !paths_is_within(pattern, spec->workspace))
            APPEND(pool, &hides,
                   pool_format(pool, "%s/%s", hides_escape(pool, spec->workspace, "*?[\\"), below));
    }
    return hides;
}

static uint64_t hash_texts(uint64_t hash, struct texts texts)
{
    FOR_EACH (text, texts)
        hash = hash_bytes(hash, text, strlen(text) + 1);
    return hash_bytes(hash, &texts.count, sizeof(texts.count));
}

static const char *hash_inputs(const struct build *build)
{
    uint64_t hash =
        hash_texts(HASH_START, TEXTS(build->context, build->dockerfile, build->ignored));

    hash = hash_texts(hash_texts(hash, build->flags), build->hides);
    FOR_EACH (image, build->inputs.images)
        hash = hash_texts(hash, TEXTS(stored_digest(build->pool, image)));
    hash = inputs_hash_sources(hash, build->inputs.sources, build->context, build->ignored);
    return pool_format(build->pool, "%016" PRIx64, hash);
}

static char *run_step(struct build *build, struct script script, struct error *err)
{
    script.text = pool_format(build->pool, "%s%s \"$@\"", dockerfile_script, script.text);
    return script_run(build->caller, build->builder, &script, err);
}

struct export
{
    struct caller *caller;
    const char *sandbox;
};

static int send_root(void *context, const int streams[3], struct error *err)
{
    const struct export *export = context;

    return files_export(export->caller, export->sandbox, streams[STDIN_FILENO], err);
}

/* An image that the host has needs no registry, and so no login. Only a guest can read its files.
 */
static int provide_image(struct build *build, const char *name, struct error *err)
{
    const char *digest = strchr(name, '@') ? NULL : stored_digest(build->pool, name);
    char *had =
        digest ? run_step(build, (struct script){"imported", .arguments = TEXTS(name)}, err) : NULL;
    struct lease lease;

    if (!digest || (had && strstr(had, digest)))
        return 0;

    struct options *flags = launch_inherit(build->pool, build->options);
    struct launch launch = {LAUNCH_THROWAWAY, .change.flags = flags, .root = digest};
    caller_notice(build->caller, "giving the builder your image %s", name);
    if (!had || launch_sandbox(build->caller, &launch, &lease, err) < 0)
        return -1;

    struct script script = {"import_root", TEXTS(name, digest, IMAGE_EXPORTED_CONFIG),
                            .transfer = send_root,
                            .context = &(struct export){build->caller, lease.name}};
    int result = run_step(build, script, err) ? 0 : -1;
    launch_release(&lease, &(struct error){0});
    return result;
}

static int receive_image(void *context, const int streams[3], struct error *err)
{
    struct build *build = context;

    build->image = images_import(build->caller, "-", streams[STDOUT_FILENO], build->name, err);
    return build->image ? 0 : -1;
}

static int put_text(const struct build *build, const char *path, const char *text,
                    struct error *err)
{
    return files_write(build->caller, build->builder, path, text, strlen(text), err);
}

/* `build->image` is the one that the name has, if any. It stays if buildah's cache gives it again.
 */
static int run_buildah(struct build *build, struct error *err)
{
    FOR_EACH (image, build->inputs.images)
        if (provide_image(build, image, err) < 0)
            return -1;
    if (put_text(build, DOCKERFILE, build->dockerfile, err) < 0 ||
        put_text(build, IGNORED, build->ignored, err) < 0)
        return -1;
    if (!run_step(build, (struct script){"build", build->flags, .display = SCRIPT_SHOWS_ALL}, err))
        return script_explain(build->pool, build->builder, "see the lines above", err);

    const char *id = run_step(build, (struct script){.text = "cat /run/image"}, err);
    if (id && build->image && strstr(id, build->image->digest + strlen(DIGEST_PREFIX)))
        return 0;

    struct script script = {"export_image", .transfer = receive_image, .context = build};
    return id && run_step(build, script, err) ? 0 : -1;
}

static const struct new_image *build_in_sandbox(struct build *build, struct error *err)
{
    struct options *flags = launch_inherit(build->pool, build->options);
    struct mount context = {build->context, CONTEXT, .read_only = true};
    struct launch launch = {LAUNCH_HELD, build->builder, .change.flags = flags};
    struct lease lease;

    APPEND(build->pool, &flags->spec.mounts, POOL_COPY(build->pool, context));
    flags->spec.hides = build->hides;
    OPTION_SET(flags, spec.share_home, build->options->spec.share_home);
    caller_notice(build->caller, "building %s in the sandbox %s", build->path, build->builder);
    if ((build->options->no_cache && lifecycle_erase(build->builder, err) < 0) ||
        launch_sandbox(build->caller, &launch, &lease, err) < 0)
        return NULL;

    int result = run_buildah(build, err);
    launch_release(&lease, &(struct error){0});
    return result < 0 ? NULL : build->image;
}

static int build_if_changed(struct build *build, struct error *err)
{
    struct pool *pool = build->pool;
    AUTO_CLOSE int notes = paths_open_user(PATHS_CACHE, NOTES, err);
    AUTO_CLOSE int lock =
        notes < 0 ? -1
                  : lock_take(build->caller, notes, build->builder, "build in this directory", err);
    const char *note = launch_name_for(pool, pool_format(pool, "%s/image", build->name));

    if (lock < 0)
        return -1;

    const char *hash = hash_inputs(build), *digest = stored_digest(pool, build->name);
    const char *last = pool_adopt(pool, file_read(notes, note, NOTE_MAX, NULL, &(struct error){0}));
    if (digest)
        build->image = POOL_COPY(pool, (struct new_image){digest, build->name});
    if (digest && !build->options->no_cache &&
        text_equals(last, pool_format(pool, "%s %s", hash, digest)))
        return 0;

    const struct new_image *image = build_in_sandbox(build, err);
    if (!image)
        return -1;

    const char *line = pool_format(pool, "%s %s", hash, image->digest);
    return file_replace(notes, note, line, strlen(line), err);
}

/* One for each Dockerfile, which a person can tell by its context. */
static const char *default_name(struct pool *pool, const char *path, const char *context)
{
    return pool_format(pool, "localhost/build:%s",
                       launch_name_for(pool, pool_format(pool, "%s %s", path, context)));
}

const struct new_image *dockerfile_build(struct caller *caller, const char *path,
                                         const char *context, const char *name,
                                         const struct options *options, struct error *err)
{
    struct pool *pool = caller->pool;
    struct build build = {caller,
                          pool,
                          options,
                          path,
                          context,
                          .builder = pool_format(pool, "build-%s", launch_name_for(pool, context)),
                          .hides = hides_for_builder(pool, &options->spec)};
    struct reference reference;

    if (reference_parse(&reference, name ?: default_name(pool, path, context), err) < 0 ||
        !(build.dockerfile = read_plain_file(pool, path, err)) ||
        !(build.ignored = read_ignored(&build, err)))
        return NULL;
    build.name = pool_format(pool, "%s", reference.name);
    build.inputs = inputs_find(pool, build.dockerfile);
    FOR_EACH (argument, options->build_arguments)
        APPEND(pool, &build.flags, pool_format(pool, "--build-arg=%s", argument));
    if (options->target)
        APPEND(pool, &build.flags, pool_format(pool, "--target=%s", options->target));
    if (build_if_changed(&build, err) < 0)
        return AS_NULL(error_wrap(err, "cannot build %s", path));
    return build.image;
}

const char *dockerfile_resolve_image(struct caller *caller, const struct options *options,
                                     struct error *err)
{
    const char *given = options->spec.image ?: "base";

    if (!reference_is_dockerfile(given))
        return given;

    const char *context = dirname(pool_format(caller->pool, "%s", given));
    const struct new_image *image = dockerfile_build(caller, given, context, NULL, options, err);
    return image ? image->digest : NULL;
}
