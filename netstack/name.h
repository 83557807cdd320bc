/* Host names as they are reported: labels of [a-z0-9_-], with no final dot. */
#pragma once

#include "base/util.h"
#include "proto/net.h"

#define NAME_LENGTH_MAX 253
#define NAME_LABEL_MAX 63

/* Lowers the case and drops one final dot. False, and an empty name, if the text is no name. */
bool name_normalize(char name[NET_NAME_SIZE], const void *text, size_t length);
/* The same for host[:port]. An IPv6 literal is no name: the guest has no way to dial one. */
bool name_of_authority(char name[NET_NAME_SIZE], const char *text, size_t length);
