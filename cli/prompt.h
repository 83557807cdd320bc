/* Questions to the user, who must be at a terminal. */
#pragma once

#include <stdbool.h>

/* As struct caller's `ask` and `confirm`. */
int prompt_for_letter(const char *question);
bool prompt_confirm(const char *question);
