/* The options, in the order in which the help shows them. */
#include "proto/option_values.h"

#define SANDBOX OPTION_SANDBOX
#define COMMAND OPTION_COMMAND
#define REPEATS OPTION_REPEATS
#define ADDITIVE (OPTION_REPEATS | OPTION_ADDITIVE)
#define FIXED OPTION_FIXED
#define HARMLESS OPTION_HARMLESS
#define IN_FILES OPTION_IN_FILES

#pragma GCC diagnostic ignored "-Wmissing-field-initializers"

/* clang-format off */
const struct option_row option_rows[] = {
    {"workspace", 0, "DIR", SANDBOX, parse_host_directory,
     "share DIR as /workspace, and work there"},
    {"workspace-mode", 0, "live|ro|review", SANDBOX, parse_choice,
     "the guest changes it, cannot, or leaves changes for diff and apply", "live"},
    {"mount", 0, "HOST:GUEST[:ro|rw]", SANDBOX | REPEATS, parse_mount,
     "share another directory, or one file"},
    {"hide", 0, "PATH", SANDBOX | REPEATS, parse_text,
     "keep a file, a directory or a glob from the guest"},
    {"shadow", 0, "PATH", SANDBOX | REPEATS, parse_text,
     "keep that directory of the workspace on the sandbox's own disk"},
    {"no-git-guard", 0, NULL, SANDBOX, parse_switch,
     "let the guest write hooks and settings that git on the host runs"},
    {"share-home", 0, NULL, SANDBOX, parse_switch, "allow sharing / or the whole home directory"},

    {"image", 0, "REF", SANDBOX | FIXED, parse_image,
     "the root: a local name, a registry reference or a path", "base"},
    {"entrypoint", 0, NULL, SANDBOX | HARMLESS, parse_switch,
     "run the command through the image's entrypoint"},
    {"persist", 0, NULL, IN_FILES, parse_switch,
     "keep this workspace's sandbox between runs"},
    {"name", 0, "NAME", IN_FILES, parse_name,
     "the sandbox; a run keeps it under this name"},
    {"label", 0, "KEY=VALUE", SANDBOX | REPEATS | HARMLESS, parse_label,
     "a label, by which list and prune can choose"},
    {"on-create", 0, "COMMAND", SANDBOX | REPEATS, parse_text,
     "a shell command to run in the guest at its first start"},
    {"on-start", 0, "COMMAND", SANDBOX | REPEATS, parse_text,
     "a shell command to run in the guest at each start"},

    {"cpus", 0, "N", SANDBOX | HARMLESS, parse_number,
     "processors (default: as many as the host has, up to 4)", .min = 1, .max = 64},
    {"memory", 0, "SIZE", SANDBOX, parse_size,
     "memory, taken from the host as it is used", "4G", .min = 64 * MIB, .max = 512 * GIB},
    {"disk", 0, "SIZE", SANDBOX | FIXED, parse_size,
     "room for changes to the root, taken as it is used", "32G", .min = 64 * MIB, .max = 4096 * GIB},

    {"idle", 0, "TIME", SANDBOX | HARMLESS, parse_duration,
     "suspend a kept sandbox that is unused for so long; 0 for never", "30m"},
    {"net", 0, "allowlist|open|none", SANDBOX, parse_choice,
     "what is reachable with no rule: the presets, all public addresses, or nothing", "allowlist"},
    {"allow", 0, "RULE", SANDBOX | ADDITIVE, parse_rule,
     "allow [in:]TARGET[:PORT[-PORT]][/tcp|/udp]; the first match wins", .key = "rules"},
    {"deny", 0, "RULE", SANDBOX | ADDITIVE, parse_rule,
     "deny that; TARGET is a name, *.name, an address, a CIDR range or *", .key = "rules"},
    {"drop-preset", 0, "models|forges|languages|system|all", SANDBOX | REPEATS | HARMLESS,
     parse_choice, "leave a group out of the default allow-list"},
    {"rate-limit", 0, "RATE", SANDBOX, parse_rate,
     "bytes a second in each direction, for the whole sandbox"},
    {"publish", 'p', "[[BIND:]HOST:]GUEST[/udp]", SANDBOX | ADDITIVE, parse_forward,
     "forward a port of the host's loopback to the guest; a HOST of 0 picks one"},
    {"host-port", 0, "PORT", SANDBOX | REPEATS, parse_port,
     "show that port of the host's loopback on the guest's"},
    {"secret", 0, "NAME@HOST[,HOST...]", SANDBOX | REPEATS, parse_secret,
     "let the guest use the host's variable NAME with those servers, without seeing it"},
    {"ssh-agent", 0, NULL, SANDBOX, parse_switch,
     "let the guest sign with the host's ssh-agent, and reach the forges' port 22"},

    {"env", 'e', "NAME[=VALUE]", SANDBOX | COMMAND | REPEATS, parse_variable,
     "set a variable; a name alone takes the host's value"},
    {"env-file", 0, "FILE", SANDBOX | COMMAND | REPEATS, parse_variable_file,
     "set the variables that FILE lists", .key = "env"},
    {"user", 'u', "USER[:GROUP]", SANDBOX | COMMAND | HARMLESS, parse_text,
     "run as this user of the guest (default: the image's, or root)"},
    {"workdir", 'w', "DIR", SANDBOX | COMMAND | HARMLESS, parse_text,
     "run in this directory of the guest"},
    {"timeout", 0, "TIME", COMMAND | IN_FILES | HARMLESS, parse_duration,
     "end the command after so many seconds, with status 124"},
    {"tty", 't', NULL, COMMAND, parse_switch,
     "give the command a terminal in any case"},
    {"no-tty", 'T', NULL, COMMAND, parse_switch,
     "give the command pipes in any case"},
    {"detach", 'd', NULL, COMMAND, parse_switch,
     "leave the command running in a kept sandbox"},

    {"accel", 0, "auto|kvm|emulate", SANDBOX, parse_choice,
     "run on KVM, or on QEMU's software processor", "auto"},
    {"cold", 0, NULL, SANDBOX | HARMLESS, parse_switch,
     "boot the kernel, and use no start snapshot"},
    {"kernel", 0, "FILE", SANDBOX, parse_host_path,
     "boot this ELF kernel or bzImage"},
    {"without-landlock", 0, NULL, SANDBOX, parse_switch,
     "accept weaker confinement on a host that has no Landlock"},

    {"agent", 0, "RUNNER", IN_FILES, parse_text,
     "the runner to start; in a config file, also for the bare command"},
    {"resume", 0, NULL, 0, parse_switch, "go on with the agent's last conversation"},
    {"update", 0, NULL, 0, parse_switch, "install the runner's newest version first"},
    {"base", 0, "REF", 0, parse_text, "start new branches here, and not at HEAD"},
    {"title", 0, "TEXT", 0, parse_text, "the title of each pull request"},
    {"draft", 0, NULL, 0, parse_switch, "open pull requests as drafts"},

    {"no-config", 0, NULL, 0, parse_switch, "read no agentvm.conf"},
    {"quiet", 'q', NULL, IN_FILES, parse_switch, "print no progress and no notices"},
    {"json", 0, NULL, 0, parse_switch, "print JSON"},
    {"force", 'f', NULL, 0, parse_switch, "go on even though work would be lost"},
    {"stat", 0, NULL, 0, parse_switch, "list the files, with counts of lines"},
    {"follow", 0, NULL, 0, parse_switch, "keep printing until the sandbox stops"},
    {"stopped", 0, NULL, 0, parse_switch, "destroy stopped sandboxes too"},
    {"all", 0, NULL, 0, parse_switch, "remove unused images that have a name too"},
    {"output", 'o', "FILE", 0, parse_text, "write to FILE, not to standard output"},
    {"runs", 0, "N", 0, parse_number, "time so many runs (default: 100)", .min = 1, .max = 100000},
    {"parallel", 0, "N", 0, parse_number, "start so many at once", .min = 1, .max = 128},
    {"max-output", 0, "SIZE", 0, parse_byte_count,
     "the most that an MCP tool gives of one stream or file (default: 32K)", .min = KIB, .max = 4 * MIB},
    {"help", 'h', NULL, 0, parse_switch, "print this help"},
    {"version", 0, NULL, 0, parse_switch, "print the version"},
    {NULL},
};
/* clang-format on */
