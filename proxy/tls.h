/* Both sides' TLS: the sandbox's own authority towards the guest, the host's towards servers. */
#pragma once

#include <openssl/ssl.h>

#include "base/error.h"

int tls_print_new_authority(struct error *err);

/* Reads the authority from standard input, and the host's trusted certificates. */
int tls_load(struct error *err);
/* Makes the certificate that the guest will see. Call it for each host before any thread starts. */
int tls_add_host(const char *name, struct error *err);

/* Sessions that shake hands as they are first used. NULL if the host was not added. */
SSL *tls_for_guest(int socket, const char *name);
/* It sends nothing of ours until the server has proved to be `name`. */
SSL *tls_for_server(int socket, const char *name);

/* The words for the failure that this thread has just had. */
const char *tls_failure(const SSL *session);
