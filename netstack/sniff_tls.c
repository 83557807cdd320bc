#include "netstack/sniff_tls.h"

#include "netstack/name.h"
#include "netstack/wire.h"

#define CLIENT_HELLO 1
#define EXTENSION_SERVER_NAME 0
#define NAME_TYPE_HOST 0
#define VERSION_SIZE 2
#define RANDOM_SIZE 32

static bool read_server_name(struct reader extension, char *name)
{
    struct reader list = read_vector(&extension, 2);
    uint32_t type = read_number(&list, 1);
    struct reader host = read_vector(&list, 2);

    return !host.failed && !list.left && !extension.left && type == NAME_TYPE_HOST &&
           name_normalize(name, host.at, host.left);
}

static bool read_hello(struct reader hello, char *name)
{
    read_bytes(&hello, VERSION_SIZE + RANDOM_SIZE);
    read_vector(&hello, 1); /* session */
    read_vector(&hello, 2); /* cipher suites */
    read_vector(&hello, 1); /* compression methods */
    if (!hello.left)        /* before TLS 1.3, extensions are optional */
        return !hello.failed;

    struct reader extensions = read_vector(&hello, 2);

    while (extensions.left) {
        uint32_t type = read_number(&extensions, 2);
        struct reader extension = read_vector(&extensions, 2);

        /* Of two names, we and the server might not take the same. */
        if (type == EXTENSION_SERVER_NAME && (name[0] || !read_server_name(extension, name)))
            return false;
    }
    return !extensions.failed && !hello.left;
}

bool sniff_tls(const uint8_t *bytes, size_t size, enum net_claim *claim, char name[NET_NAME_SIZE])
{
    struct reader records = {.at = bytes, .left = size};
    uint8_t joined[SNIFF_HELD_MAX];
    struct writer handshake = {joined, 0, sizeof(joined)};

    *claim = NET_CLAIM_INVALID;
    name[0] = '\0';
    while (records.left) { /* the message may be cut into any number of them */
        if (read_number(&records, 1) != TLS_HANDSHAKE)
            return true;
        read_bytes(&records, VERSION_SIZE);

        struct reader fragment = read_vector(&records, 2);

        if (fragment.failed)
            return false;
        if (!fragment.left)
            return true;
        write_bytes(&handshake, fragment.at, fragment.left);

        struct reader message = {.at = joined, .left = handshake.size};

        if (read_number(&message, 1) != CLIENT_HELLO)
            return true;

        struct reader hello = read_vector(&message, 3);

        if (hello.failed)
            continue;
        if (!message.left && read_hello(hello, name))
            *claim = NET_CLAIM_TLS;
        return true;
    }
    return false;
}
