#include "spec/forward.h"

#include <fnmatch.h>
#include <netinet/in.h>

#include "base/text.h"
#include "netstack/rules_text.h"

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

static int parse(struct forward *forward, char *text, struct error *err)
{
    char *ports = strsep(&text, "/");
    const char *protocol = text ? text_trim(text) : "tcp", *fields[FIELDS_MAX] = {""};
    unsigned count = 0;

    forward->guest.datagrams = !strcasecmp(protocol, "udp");
    if (!forward->guest.datagrams && strcasecmp(protocol, "tcp") != 0)
        return error_set(err, "only tcp or udp may follow the slash");
    while (ports && count < FIELDS_MAX)
        fields[count++] = text_trim(strsep(&ports, ":"));
    if (ports || *fields[0] == '[')
        return error_set(err, "write [[BIND:]HOST:]GUEST[/udp], with an IPv4 address to bind");

    bool has_bind = count > 2, has_guest_address = count > 3;
    const char *host_port = has_bind ? fields[1] : fields[0];
    if (has_bind && !*host_port) /* Docker's BIND::GUEST */
        host_port = "0";
    if (parse_port(fields[count - 1], 1, &forward->guest.port, err) < 0 ||
        parse_port(host_port, 0, &forward->host_port, err) < 0 ||
        (has_bind && parse_address(fields[0], &forward->bind, err) < 0))
        return -1;
    return has_guest_address ? parse_address(fields[2], &forward->guest.address, err) : 0;
}

const struct forward *forward_parse(struct pool *pool, const char *text, struct error *err)
{
    struct forward forward = {.bind = INADDR_LOOPBACK};

    if (parse(&forward, pool_format(pool, "%s", text), err) == 0)
        return POOL_COPY(pool, forward);
    error_wrap(err, "bad forward \"%.100s\"", text);
    return AS_NULL(error_as(err, ERROR_USAGE));
}

/* A field of a forward, which is the same for each port unless it has a `count`. */
struct range {
    const char *text;
    uint16_t first;
    unsigned count;
};

static int parse_range(struct range *range, char *text, struct error *err)
{
    char *dash = strchr(text, '-');
    uint16_t last;

    *range = (struct range){.text = text_trim(text)};
    if (!dash || dash == range->text)
        return 0;
    *dash = '\0';
    if (parse_port(text_trim(text), 1, &range->first, err) < 0 ||
        parse_port(text_trim(dash + 1), range->first, &last, err) < 0)
        return -1;
    range->count = last - range->first + 1U;
    return 0;
}

static int expand(struct pool *pool, char *text, struct texts *singles, struct error *err)
{
    char *ports = strsep(&text, "/");
    const char *protocol = text ? pool_format(pool, "/%s", text) : "";
    struct range fields[FIELDS_MAX] = {0};
    unsigned count = 0;

    while (ports && count < FIELDS_MAX)
        if (parse_range(&fields[count++], strsep(&ports, ":"), err) < 0)
            return -1;

    const struct range *host = &fields[count > 2 ? 1 : 0], *guest = &fields[MAX(count, 1) - 1];
    bool is_picked = !host->count && texts_have(TEXTS("0", ""), host->text);
    if (ports || !guest->count || (host->count != guest->count && !is_picked))
        return error_set(err, "write two ranges of the same length, as in 8000-8009:80-89");
    if (guest->count > FORWARDS_MAX)
        return error_set(err, "a sandbox forwards at most %d ports", FORWARDS_MAX);
    for (unsigned step = 0; step < guest->count; step++) {
        struct texts parts = {0};

        for (const struct range *field = fields; field < fields + count; field++)
            APPEND(pool, &parts,
                   field->count ? pool_format(pool, "%u", field->first + step) : field->text);
        APPEND(pool, singles,
               pool_format(pool, "%s%s", texts_join(pool, parts, ":", "") + 1, protocol));
    }
    return 0;
}

int forward_expand(struct pool *pool, const char *text, struct texts *singles, struct error *err)
{
    if (fnmatch("*[0-9]-[0-9]*", text, 0) != 0) {
        APPEND(pool, singles, text);
        return 0;
    }
    if (expand(pool, pool_format(pool, "%s", text), singles, err) == 0)
        return 0;
    error_wrap(err, "bad forward \"%.100s\"", text);
    return error_as(err, ERROR_USAGE);
}

const char *forward_format(struct pool *pool, const struct forward *forward)
{
    char bind[ADDRESS_TEXT_SIZE], guest[ADDRESS_TEXT_SIZE] = "";

    if (forward->guest.address)
        address_format(forward->guest.address, guest);
    return pool_format(pool, "%s:%u:%s%s%u%s", address_format(forward->bind, bind),
                       forward->host_port, guest, *guest ? ":" : "", forward->guest.port,
                       forward->guest.datagrams ? "/udp" : "");
}

bool forward_equals(const struct forward *one, const struct forward *other)
{
    return one->bind == other->bind && one->host_port == other->host_port &&
           memcmp(&one->guest, &other->guest, sizeof(one->guest)) == 0;
}

bool forward_is_meant(const struct forward *forward, uint16_t picked, const char *text)
{
    AUTO_POOL struct pool pool = {0};
    const struct forward *given = forward_parse(&pool, text, &(struct error){0});
    bool is_whole = strchr(text, ':');

    if (!given ||
        ((is_whole || strchr(text, '/')) && forward->guest.datagrams != given->guest.datagrams))
        return false;
    if (is_whole && (forward->bind != given->bind || forward->guest.port != given->guest.port))
        return false;
    return given->host_port == forward->host_port || (picked && given->host_port == picked);
}

static json_t *write_forward(const struct shape *shape, const void *field)
{
    AUTO_POOL struct pool pool = {0};

    (void)shape;
    return json_string(forward_format(&pool, *(const struct forward *const *)field));
}

static int read_forward(const struct shape *shape, void *field, const json_t *json,
                        struct pool *pool, struct error *err)
{
    const struct forward **forward = field;

    (void)shape;
    *forward = forward_parse(pool, json_string_value(json) ?: "", err);
    return *forward ? 0 : -1;
}

const struct shape forward_shape = {.write = write_forward, .read = read_forward};
