/*
 * The stub is the container's process on the host. On its socket to the keeper it sends a 0 when it
 * starts, and then the number of each signal that it gets. It exits with the one byte that comes
 * back.
 */
#pragma once

#define STUB_NAME "agentvm-oci-stub"
#define STUB_PATH "/dev/" STUB_NAME
#define STUB_SOCKET 3
#define STUB_HOLD "hold" /* as its argument: there is no keeper, and it waits for INT or TERM */
