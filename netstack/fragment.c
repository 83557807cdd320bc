#include "netstack/fragment.h"

static void discard(struct reassembly *datagram)
{
    free(datagram->bytes);
    *datagram = (struct reassembly){0};
}

static struct reassembly *find(struct fragments *fragments, const struct ip_packet *packet,
                               uint16_t id)
{
    for (size_t i = 0; i < FRAGMENT_DATAGRAMS_MAX; i++) {
        struct reassembly *datagram = &fragments->datagrams[i];

        if (datagram->bytes && datagram->id == id && datagram->protocol == packet->protocol &&
            datagram->source == packet->source && datagram->destination == packet->destination)
            return datagram;
    }
    return NULL;
}

static struct reassembly *free_or_oldest(struct fragments *fragments)
{
    struct reassembly *oldest = fragments->datagrams;

    for (size_t i = 0; i < FRAGMENT_DATAGRAMS_MAX; i++) {
        struct reassembly *datagram = &fragments->datagrams[i];

        if (!datagram->bytes)
            return datagram;
        if (datagram->started_at < oldest->started_at)
            oldest = datagram;
    }
    return oldest;
}

bool fragments_add(struct fragments *fragments, const struct ip_packet *packet,
                   const struct fragment *fragment, uint64_t now, struct iovec *whole)
{
    struct reassembly *datagram = find(fragments, packet, fragment->id);
    struct slice payload = packet->payload;

    if (!datagram && fragment->offset == 0) {
        datagram = free_or_oldest(fragments);
        discard(datagram);
        *datagram = (struct reassembly){
            .bytes = must_realloc(NULL, IP_PAYLOAD_MAX),
            .started_at = now,
            .source = packet->source,
            .destination = packet->destination,
            .id = fragment->id,
            .protocol = packet->protocol,
        };
    }
    if (!datagram)
        return false;
    if (fragment->offset != datagram->size || payload.size > IP_PAYLOAD_MAX - datagram->size ||
        now - datagram->started_at > FRAGMENT_LIFETIME_NS) {
        discard(datagram);
        return false;
    }
    slice_take(&payload, datagram->bytes + datagram->size, payload.size);
    datagram->size += packet->payload.size;
    if (fragment->last) {
        *whole = (struct iovec){datagram->bytes, datagram->size};
        *datagram = (struct reassembly){0};
    }
    return true;
}

void fragments_clear(struct fragments *fragments)
{
    for (size_t i = 0; i < FRAGMENT_DATAGRAMS_MAX; i++)
        discard(&fragments->datagrams[i]);
}
