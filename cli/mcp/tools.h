/* The MCP server's tools. */
#pragma once

#include "cli/mcp/job.h"

/* The result of tools/list. */
json_t *mcp_tools_list(void);
/* The result of tools/call, or NULL if there is no such tool. It waits. */
json_t *mcp_tools_call(struct mcp_job *job, const char *tool, json_t *arguments);
