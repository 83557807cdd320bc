/* A command's output as text for a model: valid UTF-8, which is never cut inside a character. */
#pragma once

#include <stdio.h>

#include "core/capture.h"

/*
 * Prints both outputs, and takes them out of `capture`. While the command goes on, the start of a
 * character whose rest has not come stays there.
 */
void mcp_output_print(FILE *text, struct capture *capture, bool has_ended);
/* The end of the latest output, for free(). */
char *mcp_output_last_line(const struct capture *capture);
