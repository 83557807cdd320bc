/* Review mode, as the other commands meet it. */
#pragma once

#include "base/error.h"

/* The sandbox that a workspace under review gets when nothing else keeps one. The caller frees it.
 */
char *review_name_for(const char *workspace);
/* Stops that one after a run, unless it is still in use. Any other is left alone. */
int review_finish_run(const char *name, struct error *err);

/* Fails if destroying the sandbox would lose changes. */
int review_check_applied(const char *name, struct error *err);
