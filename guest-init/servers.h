/* Tells the supervisor on which ports a container's programs listen, so that it listens there too.
 */
#pragma once

#include "base/error.h"
#include "proto/link.h"

/* Sends LINK_SERVERS after each change. It takes boot/kernel/patches/0200-container-ports.patch. */
int servers_follow(struct link *link, struct error *err);
