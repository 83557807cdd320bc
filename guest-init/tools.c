#include "guest-init/tools.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/util.h"
#include "guest-init/file_tools.h"
#include "guest-init/preload.h"
#include "guest-init/tar_tools.h"
#include "guest-init/tree_tools.h"
#include "guest-init/watch_tool.h"

static int tool_sync(int argc, char **argv)
{
    (void)argc, (void)argv;
    sync();
    return 0;
}

static const struct {
    const char *name;
    tool_main *run;
} tools[] = {
    {"sync", tool_sync},         {"pack", tool_pack},     {"unpack", tool_unpack},
    {"export", tool_export},     {"read", tool_read},     {"write", tool_write},
    {"rehearse", tool_rehearse}, {"list", tool_list},     {"stat", tool_stat},
    {"mkdir", tool_mkdir},       {"remove", tool_remove}, {"rename", tool_rename},
    {"watch", tool_watch},
};

tool_main *tools_find(const char *name)
{
    for (size_t i = 0; i < ARRAY_SIZE(tools); i++)
        if (strcmp(tools[i].name, name) == 0)
            return tools[i].run;
    return NULL;
}

int tool_conclude(int result, const struct error *err)
{
    if (result >= 0)
        return 0;
    fputs(err->text, stderr);
    if (err->code == ENOENT)
        return TOOL_NOT_FOUND;
    return err->code == EEXIST ? TOOL_EXISTS : TOOL_FAILED;
}
