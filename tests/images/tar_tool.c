/* tar-tool pack PATH | unpack PATH NAME | root PATH: proto/tar.h on standard streams, as the host.
 */
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "proto/tar.h"

static int run(char **argv, struct error *err)
{
    if (strcmp(argv[1], "pack") == 0)
        return tar_pack(argv[2], false, STDOUT_FILENO, err);
    if (strcmp(argv[1], "unpack") == 0)
        return tar_unpack(STDIN_FILENO, argv[2], argv[3], false, err);
    return tar_pack_root(open(argv[2], O_PATH), NULL, "extra", "text", STDOUT_FILENO, err);
}

int main(int argc, char **argv)
{
    struct error err = {.text = "too few arguments"};

    if (argc > 2 && run(argv, &err) == 0)
        return 0;
    log_line("%s", err.text);
    return 2;
}
