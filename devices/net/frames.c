#include "devices/net/frames.h"

#include <linux/if_ether.h>

struct netstack_link frames_link(uint64_t features)
{
    bool large_buffers = features & (BIT(VIRTIO_NET_F_MRG_RXBUF) | BIT(VIRTIO_NET_F_GUEST_TSO4) |
                                     BIT(VIRTIO_NET_F_MTU)); /* 5.1.6.3.1 */
    bool checksums = features & BIT(VIRTIO_NET_F_GUEST_CSUM);

    return (struct netstack_link){
        .mtu = large_buffers ? NET_MTU : ETH_DATA_LEN,
        .partial_checksums = checksums,
        .large_segments = checksums && features & BIT(VIRTIO_NET_F_GUEST_TSO4),
    };
}

/* Nothing is ever cut into segments or checksummed here, so the header's numbers go unread. */
bool frames_unwrap(struct virtq_request *request, struct slice *frame, bool *offloaded)
{
    struct virtio_net_hdr_v1 header;

    if (!cursor_read(&request->readable, &header, sizeof(header)))
        return false;
    *frame = (struct slice){request->readable.iov, 0, request->readable.left};
    *offloaded = header.flags & VIRTIO_NET_HDR_F_NEEDS_CSUM;
    return true;
}

static struct virtio_net_hdr_v1 header_for(const struct netstack_offload *offload, unsigned buffers)
{
    return (struct virtio_net_hdr_v1){
        .flags = offload->checksum_start ? VIRTIO_NET_HDR_F_NEEDS_CSUM : 0,
        .gso_type = offload->segment_size ? VIRTIO_NET_HDR_GSO_TCPV4 : VIRTIO_NET_HDR_GSO_NONE,
        .hdr_len = offload->header_size,
        .gso_size = offload->segment_size,
        .csum_start = offload->checksum_start,
        .csum_offset = offload->checksum_offset,
        .num_buffers = buffers,
    };
}

static void copy_some(struct cursor *to, struct slice *from)
{
    struct slice part = slice_front(*from, to->left);
    size_t rest = from->size - part.size;

    for (struct iovec piece; slice_next(&part, &piece);)
        cursor_write(to, piece.iov_base, piece.iov_len);
    *from = part;
    from->size = rest;
}

bool frames_deliver(struct virtq *queue, uint64_t features, const struct netstack_frame *frame)
{
    unsigned limit = features & BIT(VIRTIO_NET_F_MRG_RXBUF) ? queue->ring.num : 1, count = 0;
    struct slice head = frame->head, body = frame->body;
    struct vring_used_elem used[VIRTQ_SIZE_MAX];
    struct virtio_net_hdr_v1 header;
    struct iovec header_pieces[sizeof(header)];
    struct cursor header_place;
    struct virtq_request request;

    do {
        /* A frame that can never fit is lost, rather than hold up all those behind it. */
        if (count && count == limit) {
            virtq_unpop(queue, count);
            return true;
        }
        if (!virtq_pop(queue, &request)) {
            virtq_unpop(queue, count);
            return false;
        }

        size_t room = request.writable.left;

        if (!count &&
            !cursor_split(&request.writable, sizeof(header), &header_place, header_pieces)) {
            virtq_unpop(queue, 1);
            virtq_break(queue, "a receive buffer is shorter than its header");
            return false;
        }
        copy_some(&request.writable, &head);
        copy_some(&request.writable, &body);
        used[count++] = (struct vring_used_elem){request.head, room - request.writable.left};
    } while (head.size || body.size);

    header = header_for(&frame->offload, count);
    cursor_write(&header_place, &header, sizeof(header));
    for (unsigned i = 0; i < count; i++)
        virtq_push(queue, used[i].id, used[i].len);
    return true;
}
