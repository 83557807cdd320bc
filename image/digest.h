/* SHA-256 digests in OCI's notation, "sha256:" and 64 hexadecimal digits. */
#pragma once

#include <openssl/evp.h>

#include "image/store.h"

EVP_MD_CTX *digest_start(void);
void digest_add(EVP_MD_CTX *state, const void *data, size_t size);
/* Frees the state. */
void digest_finish(EVP_MD_CTX *state, char digest[IMAGE_DIGEST_SIZE]);

void digest_of(const void *data, size_t size, char digest[IMAGE_DIGEST_SIZE]);
/* Of a part of a file. Sets errno. */
int digest_of_file(int fd, uint64_t offset, uint64_t size, char digest[IMAGE_DIGEST_SIZE]);
int digest_check(const char *actual, const char *expected, struct error *err);
