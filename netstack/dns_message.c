#include "netstack/dns_message.h"

#include "netstack/name.h"

#define FLAG_RESPONSE 0x8000
#define FLAG_OPCODE 0x7800
#define FLAG_TRUNCATED 0x0200
#define FLAG_RECURSION_DESIRED 0x0100
#define FLAG_RECURSION_AVAILABLE 0x0080
#define FLAG_RCODE 0x000f

#define OPT_SIZE (1 + NS_RRFIXEDSZ)
#define ADDRESS_RECORD_SIZE (NS_INT16SZ + NS_RRFIXEDSZ + NS_INADDRSZ)

struct header {
    uint16_t id, flags, questions, answers, authorities, additionals;
};

struct record {
    uint16_t type, class;
    uint32_t ttl;
};

static struct header read_header(struct reader *message)
{
    struct header header;

    header.id = read_number(message, 2);
    header.flags = read_number(message, 2);
    header.questions = read_number(message, 2);
    header.answers = read_number(message, 2);
    header.authorities = read_number(message, 2);
    header.additionals = read_number(message, 2);
    return header;
}

/* A pointer ends a name, and is never followed. */
static void skip_name(struct reader *message)
{
    uint32_t length;

    while ((length = read_number(message, 1)) && length < NS_CMPRSFLGS)
        read_bytes(message, length);
    if (length)
        read_bytes(message, 1);
}

static struct record read_record(struct reader *message)
{
    struct record record;

    skip_name(message);
    record.type = read_number(message, 2);
    record.class = read_number(message, 2);
    record.ttl = read_number(message, 4);
    read_vector(message, 2);
    return record;
}

static uint16_t read_question(struct reader *message, struct dns_query *query)
{
    const uint8_t *start = message->at;
    char text[NS_MAXCDNAME];
    struct writer dotted = {(uint8_t *)text, 0, sizeof(text)};
    bool dot_in_label = false;

    for (struct reader label; (label = read_vector(message, 1)).left;) {
        if (label.left > NS_MAXLABEL || dotted.size + label.left + 1 >= NS_MAXCDNAME)
            return ns_r_formerr;
        dot_in_label |= memchr(label.at, '.', label.left) != NULL;
        write_bytes(&dotted, label.at, label.left);
        write_bytes(&dotted, ".", 1);
    }
    query->type = read_number(message, 2);

    uint16_t class = read_number(message, 2);

    if (message->failed)
        return ns_r_formerr;
    query->question_size = message->at - start;
    memcpy(query->question, start, query->question_size);
    if (class != ns_c_in || dot_in_label || !name_normalize(query->name, text, dotted.size))
        return ns_r_refused;
    return ns_r_noerror;
}

static uint16_t read_extensions(struct reader *message, unsigned count, struct dns_query *query)
{
    uint16_t rcode = ns_r_noerror;

    while (count--) {
        struct record record = read_record(message);

        if (message->failed || (record.type == ns_t_opt && query->edns))
            return ns_r_formerr;
        if (record.type != ns_t_opt)
            continue;
        query->edns = true;
        query->udp_size = MIN(MAX(record.class, NS_PACKETSZ), DNS_UDP_MAX);
        if (record.ttl >> 16 & 0xff) /* the version */
            rcode = ns_r_badvers;
    }
    return rcode;
}

static uint16_t read_body(struct reader *message, const struct header *header,
                          struct dns_query *query)
{
    if (header->flags & FLAG_OPCODE)
        return ns_r_notimpl;
    if (header->questions != 1 || header->answers || header->authorities)
        return ns_r_formerr;

    uint16_t rcode = read_question(message, query);

    if (rcode == ns_r_formerr)
        return rcode;

    uint16_t extended = read_extensions(message, header->additionals, query);

    return extended ? extended : rcode;
}

bool dns_parse_query(const uint8_t *bytes, size_t size, struct dns_query *query)
{
    struct reader message = {.at = bytes, .left = size};
    struct header header = read_header(&message);

    if (message.failed || header.flags & FLAG_RESPONSE)
        return false;
    *query = (struct dns_query){.id = header.id, .flags = header.flags, .udp_size = NS_PACKETSZ};
    query->rcode = read_body(&message, &header, query);
    return true;
}

/* Writes what comes before the records. False if those, of `size` bytes, are to be left out. */
static bool begin_reply(struct writer *reply, const struct dns_query *query, uint16_t rcode,
                        size_t answers, size_t authorities, size_t size)
{
    bool fits =
        NS_HFIXEDSZ + query->question_size + size + (query->edns ? OPT_SIZE : 0) <= reply->capacity;

    write_number(reply, 2, query->id);
    write_number(reply, 2,
                 FLAG_RESPONSE | FLAG_RECURSION_AVAILABLE | (fits ? 0 : FLAG_TRUNCATED) |
                     (query->flags & (FLAG_OPCODE | FLAG_RECURSION_DESIRED)) |
                     (rcode & FLAG_RCODE));
    write_number(reply, 2, query->question_size != 0);
    write_number(reply, 2, fits ? answers : 0);
    write_number(reply, 2, fits ? authorities : 0);
    write_number(reply, 2, query->edns);
    write_bytes(reply, query->question, query->question_size);
    return fits;
}

static void write_record_fields(struct writer *reply, struct record record, uint16_t data_size)
{
    write_number(reply, 2, record.type);
    write_number(reply, 2, record.class);
    write_number(reply, 4, record.ttl);
    write_number(reply, 2, data_size);
}

static void end_reply(struct writer *reply, const struct dns_query *query, uint16_t rcode)
{
    if (!query->edns)
        return;
    write_number(reply, 1, 0); /* the root */
    write_record_fields(reply, (struct record){ns_t_opt, DNS_UDP_MAX, (uint32_t)rcode >> 4 << 24},
                        0);
}

void dns_write_addresses(struct writer *reply, const struct dns_query *query, uint16_t rcode,
                         uint32_t ttl, const void *addresses, size_t count)
{
    if (!begin_reply(reply, query, rcode, count, 0, count * ADDRESS_RECORD_SIZE))
        count = 0;
    for (size_t i = 0; i < count; i++) {
        uint32_t address;

        memcpy(&address, (const uint8_t *)addresses + i * sizeof(address), sizeof(address));
        write_number(reply, 2, NS_CMPRSFLGS << 8 | NS_HFIXEDSZ); /* the name in the question */
        write_record_fields(reply, (struct record){ns_t_a, ns_c_in, ttl}, NS_INADDRSZ);
        write_number(reply, NS_INADDRSZ, address);
    }
    end_reply(reply, query, rcode);
}

/* The two questions are of one length, so the pointers in the records stay right. */
void dns_write_records(struct writer *reply, const struct dns_query *query, const uint8_t *upstream,
                       size_t size)
{
    struct reader message = {.at = upstream, .left = size};
    struct header header = read_header(&message);

    skip_name(&message);
    read_bytes(&message, NS_QFIXEDSZ);

    struct reader records = message;
    uint16_t rcode = header.flags & FLAG_RCODE;

    for (unsigned i = header.answers + header.authorities; i && !message.failed; i--)
        read_record(&message);
    if (message.failed || header.questions != 1 ||
        records.at - upstream != NS_HFIXEDSZ + query->question_size) {
        dns_write_addresses(reply, query, ns_r_servfail, 0, NULL, 0);
        return;
    }
    records.left -= message.left;
    if (begin_reply(reply, query, rcode, header.answers, header.authorities, records.left))
        write_bytes(reply, records.at, records.left);
    end_reply(reply, query, rcode);
}
