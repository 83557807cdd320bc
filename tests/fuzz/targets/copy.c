/* `cp` out of a guest: whatever archive init sends, nothing changes outside the destination. */
#include <unistd.h>

#include "proto/tar.h"
#include "tests/fuzz/fuzz.h"

#define AT(path) FUZZ_SCRATCH "/" path

static const char *const untouchable[] = {AT(""), AT("outside"), AT("outside/file")};
static uint64_t stamps[ARRAY_SIZE(untouchable)];

void fuzz_setup(void)
{
    fuzz_clear(AT("to"));
    fuzz_clear(AT("outside"));
    fuzz_write(AT("outside/file"), "text");
    for (size_t i = 0; i < ARRAY_SIZE(untouchable); i++)
        stamps[i] = fuzz_stamp(untouchable[i]);
}

void fuzz_one(struct input *script)
{
    AUTO_FREE void *tar = input_tar(*script);
    AUTO_CLOSE int fd = fuzz_file(tar, script->left);

    fuzz_clear(AT("to"));
    require(symlink("../outside", AT("to/out")) == 0);
    tar_unpack(fd, AT("to"), ".", false, &fuzz_error);
    for (size_t i = 0; i < ARRAY_SIZE(untouchable); i++)
        assert(fuzz_stamp(untouchable[i]) == stamps[i]);
}
