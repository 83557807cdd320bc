/* The commands, in the order in which the help shows them. */
#include "cli/commands.h"

#include <limits.h>

#define SANDBOX OPTION_SANDBOX
#define COMMAND OPTION_COMMAND
#define ANY INT_MAX

/* clang-format off */
const struct cli_command cli_commands[] = {
    {"run", "[OPTIONS] [-- CMD...]", 0, 0, SANDBOX | COMMAND, "persist name no-config", cli_run,
     "boot a sandbox, run CMD or a shell, and exit with its status"},
    {"create", "NAME [OPTIONS] [-- CMD...]", 0, 1, SANDBOX, "persist name no-config timeout json",
     cli_create, "make a kept sandbox; each start runs CMD"},
    {"start", "[NAME]", 0, 1, 0, "name json", cli_start,
     "start a kept sandbox"},
    {"stop", "[NAME]", 0, 1, 0, "name json", cli_stop,
     "end its processes, sync its disk and stop it"},
    {"pause", "[NAME]", 0, 1, 0, "name json", cli_pause,
     "freeze it in memory"},
    {"resume", "[NAME]", 0, 1, 0, "name json", cli_resume,
     "let it go on"},
    {"destroy", "[NAME]", 0, 1, 0, "name json force", cli_destroy,
     "stop it and remove its disk; the workspace stays"},
    {"exec", "[NAME] [OPTIONS] [-- CMD...]", 0, 1, COMMAND, "name", cli_exec,
     "run CMD or a shell in a running sandbox"},
    {"attach", "[NAME]", 0, 1, 0, "name", cli_attach,
     "return to a terminal command (Ctrl-] d detaches)"},
    {"status", "[NAME]", 0, 1, 0, "name json", cli_status,
     "describe a sandbox"},
    {"logs", "[NAME]", 0, 1, 0, "name json follow", cli_logs,
     "print its kernel's log and the output of detached commands"},
    {"list", "", 0, 0, 0, "name json label", cli_list,
     "list the sandboxes"},
    {"prune", "", 0, 0, 0, "json label stopped", cli_prune,
     "remove what crashes left, and with --stopped every stopped sandbox"},
    {"cp", "[NAME:]SRC [NAME:]DEST", 2, 2, 0, "name", cli_cp,
     "copy a file or a tree into or out of a sandbox"},
    {"image pull", "IMAGE", 1, 1, 0, "json", cli_image_pull,
     "fetch an image from its registry"},
    {"image import", "PATH|- [NAME]", 1, 2, 0, "json", cli_image_import,
     "store a root tarball, an OCI layout or docker save's archive"},
    {"image export", "[NAME]", 0, 1, 0, "name output", cli_image_export,
     "write a sandbox's root as a tar, without its shares"},
    {"image list", "", 0, 0, 0, "json", cli_image_list,
     "list the images"},
    {"image remove", "IMAGE...", 1, ANY, 0, "json", cli_image_remove,
     "remove images that no sandbox stands on"},
    {"image prune", "", 0, 0, 0, "json all", cli_image_prune,
     "remove unused images that have no name"},
    {"trust", "[DIR]", 0, 1, 0, "", cli_trust,
     "show a project's agentvm.conf, and approve it"},
    {"bench boot", "[OPTIONS]", 0, 0, SANDBOX, "json runs parallel", cli_bench_boot,
     "time the start of a sandbox on this machine, by phase"},
    {"doctor", "", 0, 0, 0, "json", cli_doctor,
     "check this machine, and say how to mend what it lacks"},
    {NULL, NULL, 0, 0, 0, NULL, NULL, NULL},
};
/* clang-format on */
