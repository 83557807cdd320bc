#include "image/digest.h"

#include <openssl/sha.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "image/reference.h"

EVP_MD_CTX *digest_start(void)
{
    EVP_MD_CTX *state = EVP_MD_CTX_new();

    if (!state || !EVP_DigestInit_ex(state, EVP_sha256(), NULL))
        abort();
    return state;
}

void digest_add(EVP_MD_CTX *state, const void *data, size_t size)
{
    EVP_DigestUpdate(state, data, size);
}

void digest_finish(EVP_MD_CTX *state, char digest[IMAGE_DIGEST_SIZE])
{
    unsigned char sum[SHA256_DIGEST_LENGTH];
    char *out = stpcpy(digest, DIGEST_PREFIX);

    EVP_DigestFinal_ex(state, sum, NULL);
    EVP_MD_CTX_free(state);
    for (size_t i = 0; i < sizeof(sum); i++)
        out += snprintf(out, sizeof("00"), "%02x", sum[i]);
}

void digest_of(const void *data, size_t size, char digest[IMAGE_DIGEST_SIZE])
{
    EVP_MD_CTX *state = digest_start();

    digest_add(state, data, size);
    digest_finish(state, digest);
}

int digest_of_file(int fd, uint64_t offset, uint64_t size, char digest[IMAGE_DIGEST_SIZE])
{
    EVP_MD_CTX *state = digest_start();
    char buffer[64 * KIB];
    ssize_t got;

    for (uint64_t done = 0;
         (got = pread(fd, buffer, MIN(sizeof(buffer), size - done), (off_t)(offset + done))) > 0;
         done += (uint64_t)got)
        digest_add(state, buffer, (size_t)got);
    digest_finish(state, digest);
    return (int)got;
}

int digest_check(const char *actual, const char *expected, struct error *err)
{
    if (strcmp(actual, expected) != 0)
        return error_set(err, "wrong digest: the content is %s, and should be %s", actual,
                         expected);
    return 0;
}
