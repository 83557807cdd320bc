/* The MCP client's messages, one on each line of standard input. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

struct mcp_reader {
    void (*serve)(json_t *message);
    /*
     * For a line that cannot be read. A client waits for ever unless the answer has its request's
     * id, so `outline` has the line's outermost members, if those can be read; or it is NULL.
     */
    void (*reject)(const json_t *outline, bool is_too_long, const char *why);
};

/* Returns at the end of the input. */
void mcp_read_input(const struct mcp_reader *reader);
