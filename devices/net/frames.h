/* Ethernet frames in virtqueues (virtio 1.2, 5.1.6): the header, offloads, mergeable buffers. */
#pragma once

#include <linux/virtio_net.h>

#include "netstack/netstack.h"
#include "virtio/virtq.h"

#define FRAMES_FEATURES                                                                            \
    (BIT(VIRTIO_NET_F_CSUM) | BIT(VIRTIO_NET_F_HOST_TSO4) | BIT(VIRTIO_NET_F_GUEST_CSUM) |         \
     BIT(VIRTIO_NET_F_GUEST_TSO4) | BIT(VIRTIO_NET_F_MRG_RXBUF))

/* What a driver that accepted `features` can receive. */
struct netstack_link frames_link(uint64_t features);

/* Finds the frame in a chain from the guest. False if there is none. */
bool frames_unwrap(struct virtq_request *request, struct slice *frame, bool *offloaded);

/* Copies a frame into the guest's buffers. False, with the queue as it was, if there are too few.
 */
bool frames_deliver(struct virtq *queue, uint64_t features, const struct netstack_frame *frame);
