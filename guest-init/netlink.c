#include "guest-init/netlink.h"

#include <assert.h>
#include <errno.h>
#include <string.h>
#include <sys/socket.h>

#include "base/fd.h"

static void append(struct netlink_request *request, const void *bytes, size_t size)
{
    assert(request->header.nlmsg_len + size <= sizeof(*request));
    memcpy((char *)request + request->header.nlmsg_len, bytes, size);
    request->header.nlmsg_len += NLMSG_ALIGN(size);
}

struct netlink_request netlink_begin(uint16_t type, uint16_t flags, const void *fixed, size_t size)
{
    struct netlink_request request = {
        .header = {NLMSG_HDRLEN, type, NLM_F_REQUEST | NLM_F_ACK | flags, 0, 0}};

    append(&request, fixed, size);
    return request;
}

void netlink_add(struct netlink_request *request, uint16_t type, const void *value, size_t size)
{
    append(request, &(struct nlattr){(uint16_t)(NLA_HDRLEN + size), type}, NLA_HDRLEN);
    append(request, value, size);
}

int netlink_call(int protocol, const struct netlink_request *request,
                 void (*each)(const struct nlmsghdr *message))
{
    AUTO_CLOSE int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, protocol);
    struct nlmsghdr answer[8 * KIB / sizeof(struct nlmsghdr)];

    if (fd < 0 || send(fd, request, request->header.nlmsg_len, 0) < 0)
        return -1;
    for (ssize_t left; (left = recv(fd, answer, sizeof(answer), 0)) > 0;) {
        for (const struct nlmsghdr *at = answer; NLMSG_OK(at, left); at = NLMSG_NEXT(at, left)) {
            if (at->nlmsg_type == NLMSG_DONE || at->nlmsg_type == NLMSG_ERROR)
                return (errno = -*(const int *)NLMSG_DATA(at)) ? -1 : 0;
            if (each)
                each(at);
        }
    }
    return -1;
}
