/* The exit statuses that are not a command's own. */
#pragma once

enum {
    STATUS_TIMED_OUT = 124,
    STATUS_OUR_FAILURE = 125, /* usage errors included */
    STATUS_CANNOT_RUN = 126,
    STATUS_NOT_FOUND = 127,
    STATUS_SIGNALED = 128, /* plus the signal's number */
};

/* Of the tools that are built into init. */
enum {
    TOOL_FAILED = 1,
    TOOL_USAGE = 2,
    TOOL_NOT_FOUND = 3, /* the path */
    TOOL_EXISTS = 4,
};
