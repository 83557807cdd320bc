/* Base64, as in RFC 4648, 4. */
#pragma once

#include "base/util.h"

/* The text, for the caller to free. */
char *base64_encode(const void *bytes, size_t size);
