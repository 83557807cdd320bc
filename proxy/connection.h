/* One connection between the guest and a server that has a secret. */
#pragma once

#include "proto/proxy.h"

/* Returns when it has ended. The sockets remain the caller's. */
void connection_serve(const struct proxy_connection *server, int guest_socket, int server_socket);
