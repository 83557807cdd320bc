/* The addresses that stay closed until a rule names them. */
#pragma once

#include "base/util.h"

/* Whether `address` is private, special or one of the host's own. In doubt, it is. */
bool address_is_guarded(uint32_t address);
