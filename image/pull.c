#include "image/pull.h"

#include <semaphore.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "image/limits.h"
#include "image/oci.h"
#include "image/progress.h"
#include "image/registry.h"

#define WORKERS 4

struct job {
    char digest[IMAGE_DIGEST_SIZE];
    struct download download;
    sem_t done; /* and only then are these two set: */
    int result;
    struct error failure;
};

struct pull {
    struct source source;
    struct shelf *shelf;
    struct registry registry;
    CURL *curl; /* the main thread's */

    struct job *jobs; /* one for each layer */
    size_t job_count, opened;
    atomic_size_t started;
    pthread_t workers[WORKERS];
    size_t worker_count;
};

static void *work(void *context)
{
    struct pull *pull = context;
    CURL *curl = curl_easy_init();

    for (size_t next; (next = pull->started++) < pull->job_count;) {
        struct job *job = &pull->jobs[next];

        job->result = registry_get(&pull->registry, curl, "blobs", job->digest, &job->download,
                                   &job->failure);
        if (job->result == 0 && job->download.size < job->download.limit)
            job->result = error_set(&job->failure, "the download was cut short");
        sem_post(&job->done);
    }
    curl_easy_cleanup(curl);
    return NULL;
}

static int start_downloads(struct source *source, const struct blob *layers, size_t count,
                           struct error *err)
{
    struct pull *pull = container_of(source, struct pull, source);
    uint64_t total = 0;

    pull->jobs = must_alloc(count * sizeof(*pull->jobs));
    for (size_t i = 0; i < count; i++) {
        struct job *job = &pull->jobs[pull->job_count++];

        memcpy(job->digest, layers[i].digest, sizeof(job->digest));
        sem_init(&job->done, 0, 0);
        job->download.limit = layers[i].size;
        job->download.fd = shelf_scratch(pull->shelf, err);
        if (job->download.fd < 0)
            return -1;
        total += layers[i].size;
    }
    if (total > IMAGE_BYTES_MAX)
        return error_set(err, "the layers pass the limit of %d GiB", (int)(IMAGE_BYTES_MAX / GIB));
    progress_note("pulling %s (%.1f MiB)", pull->registry.reference->name, (double)total / MIB);
    while (pull->worker_count < MIN(count, WORKERS))
        if (pthread_create(&pull->workers[pull->worker_count++], NULL, work, pull) != 0)
            abort();
    return 0;
}

static void stop_downloads(struct pull *pull)
{
    pull->started = pull->job_count;
    for (size_t i = 0; i < pull->job_count; i++)
        pull->jobs[i].download.cancelled = true;
    for (size_t i = 0; i < pull->worker_count; i++)
        pthread_join(pull->workers[i], NULL);
    for (size_t i = 0; i < pull->job_count; i++)
        fd_close(&pull->jobs[i].download.fd);
    free(pull->jobs);
}

static void await(const struct pull *pull, struct job *job)
{
    struct timespec until;

    do {
        uint64_t done = 0, total = 0, due = clock_ns() + PROGRESS_REDRAW_NS;

        for (size_t i = 0; i < pull->job_count; i++) {
            done += pull->jobs[i].download.size;
            total += pull->jobs[i].download.limit;
        }
        progress_show("downloading", done, total);
        until = (struct timespec){(time_t)(due / NS_PER_S), (long)(due % NS_PER_S)};
    } while (sem_clockwait(&job->done, CLOCK_MONOTONIC, &until) < 0);
}

static int open_blob(struct source *source, const struct blob *blob, struct region *region,
                     struct error *err)
{
    struct pull *pull = container_of(source, struct pull, source);

    if (pull->jobs) {
        struct job *job = &pull->jobs[pull->opened++];

        await(pull, job);
        *err = job->failure;
        if (job->result == 0)
            *region = (struct region){fd_take(&job->download.fd), 0, job->download.size};
        return job->result;
    }
    AUTO_CLOSE int fd = memfd_create("document", MFD_CLOEXEC);
    struct download download = {.fd = fd, .limit = IMAGE_DOCUMENT_MAX};
    if (registry_get(&pull->registry, pull->curl, blob->is_manifest ? "manifests" : "blobs",
                     blob->digest ?: pull->registry.reference->version, &download, err) < 0)
        return -1;
    *region = (struct region){fd_take(&fd), 0, download.size};
    return 0;
}

int pull_image(struct shelf *shelf, const struct reference *reference, json_t *record,
               struct error *err)
{
    struct pull pull = {
        .source = {.open = open_blob, .expect = start_downloads},
        .shelf = shelf,
        .curl = curl_easy_init(),
    };
    struct blob top = {
        .digest = reference_is_digest(reference->version) ? reference->version : NULL,
        .is_manifest = true,
    };
    char digest[IMAGE_DIGEST_SIZE];

    registry_init(&pull.registry, reference);
    json_auto_t *document = oci_read_document(&pull.source, &top, digest, err);
    int result = document ? oci_store(shelf, &pull.source, document, record, err) : -1;
    stop_downloads(&pull);
    registry_free(&pull.registry);
    curl_easy_cleanup(pull.curl);
    return result < 0 ? error_wrap(err, "cannot pull %s", reference->name) : 0;
}
