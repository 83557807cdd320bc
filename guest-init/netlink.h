/* Requests to the guest's kernel over netlink. Failures set errno. */
#pragma once

#include <linux/netlink.h>

#include "base/util.h"

struct netlink_request {
    struct nlmsghdr header;
    char body[128];
};

/* `fixed` is the struct with which that type of message begins. */
struct netlink_request netlink_begin(uint16_t type, uint16_t flags, const void *fixed, size_t size);
void netlink_add(struct netlink_request *request, uint16_t type, const void *value, size_t size);
#define NETLINK_ADD(request, type, ...)                                                            \
    netlink_add(request, type, &(__VA_ARGS__), sizeof(__VA_ARGS__))

/* `each` gets the messages of a dump, and is NULL for any other request. */
int netlink_call(int protocol, const struct netlink_request *request,
                 void (*each)(const struct nlmsghdr *message));
