#include "image/stream.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

#include "image/digest.h"
#include "image/limits.h"

#define PIECE_SIZE (256 * KIB)
#define PIECES 8

struct piece {
    ssize_t size; /* 0 at the end, and -1 after a failure; either is the last piece */
    char bytes[PIECE_SIZE];
};

struct stream {
    /* The expanding thread's own. */
    struct region region;
    EVP_MD_CTX *stored; /* or NULL */
    struct error failure;
    char input[PIECE_SIZE];

    /* The reader's own. */
    pthread_t thread;
    EVP_MD_CTX *expanded;
    const struct piece *lent;
    uint64_t taken, total;

    _Atomic uint64_t position;
    atomic_bool abandoned;
    sem_t vacant, filled;
    struct piece pieces[PIECES];
};

int stream_archive_error(struct archive *archive, struct error *err)
{
    return error_set(err, "%s",
                     archive_error_string(archive) ?: "the archive is damaged or cut short");
}

void stream_support_filters(struct archive *archive)
{
    archive_read_support_filter_gzip(archive);
    archive_read_support_filter_zstd(archive);
    archive_read_support_filter_xz(archive);
    archive_read_support_filter_bzip2(archive);
}

static la_ssize_t read_input(struct archive *archive, void *context, const void **input)
{
    struct stream *stream = context;
    ssize_t got = pread(stream->region.fd, stream->input,
                        MIN(sizeof(stream->input), stream->region.size - stream->position),
                        (off_t)(stream->region.offset + stream->position));

    if (got < 0) {
        archive_set_error(archive, errno, "%s", strerror(errno));
        return -1;
    }
    if (stream->stored)
        digest_add(stream->stored, stream->input, (size_t)got);
    stream->position += (uint64_t)got;
    *input = stream->input;
    return got;
}

/* libarchive's "raw" format gives all of the expanded input as the data of one entry. */
static int open_expander(struct archive *expander, struct stream *stream)
{
    struct archive_entry *entry;

    stream_support_filters(expander);
    archive_read_support_format_raw(expander);
    archive_read_support_format_empty(expander);
    return archive_read_open(expander, stream, NULL, read_input, NULL)
               ?: archive_read_next_header(expander, &entry);
}

static void *expand(void *context)
{
    struct stream *stream = context;
    struct archive *expander = archive_read_new();
    int status = open_expander(expander, stream);
    const void *rest;

    for (ssize_t size = 1, turn = 0; size > 0; turn++) {
        struct piece *piece = &stream->pieces[turn % PIECES];

        TEMP_FAILURE_RETRY(sem_wait(&stream->vacant));
        if (stream->abandoned)
            break;
        if (status == ARCHIVE_OK)
            size = archive_read_data(expander, piece->bytes, sizeof(piece->bytes));
        else
            size = status == ARCHIVE_EOF ? 0 : -1;
        while (size == 0 && stream->stored && read_input(expander, stream, &rest) > 0)
            continue; /* padding after the compressed data counts towards its digest */
        if (size < 0)
            size = stream_archive_error(expander, &stream->failure);
        piece->size = size;
        sem_post(&stream->filled);
    }
    archive_read_free(expander);
    return NULL;
}

struct stream *stream_open(const struct region *region, bool digest_stored)
{
    struct stream *stream = must_alloc(sizeof(*stream));

    stream->region = *region;
    stream->stored = digest_stored ? digest_start() : NULL;
    stream->expanded = digest_start();
    sem_init(&stream->vacant, 0, PIECES);
    sem_init(&stream->filled, 0, 0);
    if (pthread_create(&stream->thread, NULL, expand, stream) != 0)
        abort();
    return stream;
}

ssize_t stream_read(struct stream *stream, const void **piece, struct error *err)
{
    if (!stream->lent || stream->lent->size > 0) {
        if (stream->lent)
            sem_post(&stream->vacant);
        TEMP_FAILURE_RETRY(sem_wait(&stream->filled));
        stream->lent = &stream->pieces[stream->taken++ % PIECES];
    }
    if (stream->lent->size < 0) {
        *err = stream->failure;
        return -1;
    }
    stream->total += (uint64_t)stream->lent->size;
    if (stream->total > IMAGE_BYTES_MAX)
        return error_set(err, "it expands past the limit of %d GiB", (int)(IMAGE_BYTES_MAX / GIB));
    digest_add(stream->expanded, stream->lent->bytes, (size_t)stream->lent->size);
    *piece = stream->lent->bytes;
    return stream->lent->size;
}

uint64_t stream_position(const struct stream *stream)
{
    return stream->position;
}

int stream_close(struct stream *stream, struct stream_digests *digests, struct error *err)
{
    struct stream_digests unwanted;
    const void *piece;
    ssize_t got = 0;

    while (digests && (got = stream_read(stream, &piece, err)) > 0)
        continue;
    stream->abandoned = true;
    sem_post(&stream->vacant);
    pthread_join(stream->thread, NULL);
    digests = digests ?: &unwanted;
    if (stream->stored)
        digest_finish(stream->stored, digests->stored);
    digest_finish(stream->expanded, digests->expanded);
    free(stream);
    return (int)got;
}
