#include "proto/forward.h"

#include <netinet/in.h>
#include <string.h>

#include "base/text.h"

#define FIELDS_MAX 4

static int parse_port(const char *text, uint64_t min, uint16_t *port, struct error *err)
{
    uint64_t number;

    if (text_to_number(text, min, UINT16_MAX, &number, err) < 0)
        return -1;
    *port = (uint16_t)number;
    return 0;
}

static int parse_address(const char *text, uint32_t *address, struct error *err)
{
    if (!strcasecmp(text, "localhost"))
        *address = INADDR_LOOPBACK;
    else if (!address_parse(text, address))
        return error_set(err, "\"%s\" is not an IPv4 address", text);
    return 0;
}

static int parse(struct forward_spec *spec, char *text, struct error *err)
{
    char *ports = strsep(&text, "/");
    const char *protocol = text ? text_trim(text) : "tcp", *fields[FIELDS_MAX] = {""};
    unsigned count = 0;

    spec->guest.datagrams = !strcasecmp(protocol, "udp");
    if (!spec->guest.datagrams && strcasecmp(protocol, "tcp") != 0)
        return error_set(err, "only tcp or udp may follow the slash");
    while (ports && count < FIELDS_MAX)
        fields[count++] = text_trim(strsep(&ports, ":"));
    if (ports || *fields[0] == '[')
        return error_set(err, "write [[BIND:]HOST:]GUEST[/udp], with an IPv4 address to bind");
    if (parse_port(fields[count - 1], 1, &spec->guest.port, err) < 0 ||
        parse_port(fields[count > 2], 0, &spec->host_port, err) < 0 ||
        (count > 2 && parse_address(fields[0], &spec->bind, err) < 0))
        return -1;
    return count > 3 ? parse_address(fields[2], &spec->guest.address, err) : 0;
}

int forward_parse(struct forward_spec *spec, const char *text, struct error *err)
{
    AUTO_FREE char *copy = must_format("%s", text);

    *spec = (struct forward_spec){.bind = INADDR_LOOPBACK};
    return parse(spec, copy, err) < 0 ? error_wrap(err, "bad forward \"%.100s\"", text) : 0;
}

char *forward_format(const struct forward_spec *spec)
{
    char bind[ADDRESS_TEXT_SIZE], guest[ADDRESS_TEXT_SIZE] = "";

    if (spec->guest.address)
        address_format(spec->guest.address, guest);
    return must_format("%s:%u:%s%s%u%s", address_format(spec->bind, bind), spec->host_port, guest,
                       *guest ? ":" : "", spec->guest.port, spec->guest.datagrams ? "/udp" : "");
}
