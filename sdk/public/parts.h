/* Finding the product's programs from within another program. */
#pragma once

#include "base/error.h"

/* The supervisor's path, for the caller to free. The other parts lie beside it. */
char *parts_find_supervisor(struct error *err);
