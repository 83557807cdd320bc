#include "tests/fuzz/fuzz.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/landlock.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/log.h"
#include "proto/tar_format.h"

#define FILE_SIZE_MAX (256 * MIB)
#define DESCRIPTORS_MAX 256 /* that stay open between inputs: more is a leak */

struct error fuzz_error;

char input_step(struct input *script, struct input *step)
{
    const uint8_t *end = memmem(script->at, script->left, FUZZ_SEPARATOR, strlen(FUZZ_SEPARATOR));
    size_t size = end ? (size_t)(end - script->at) : script->left;
    size_t taken = end ? size + strlen(FUZZ_SEPARATOR) : size;

    *step = (struct input){script->at, size};
    *script = (struct input){script->at + taken, script->left - taken};
    return taken ? (char)input_number(step, 1) ?: '?' : 0;
}

void input_fill(struct input *input, void *to, size_t size)
{
    size_t there = MIN(size, input->left);

    memset(mempcpy(to, input->at, there), 0, size - there);
    *input = (struct input){input->at + there, input->left - there};
}

uint64_t input_number(struct input *input, size_t size)
{
    uint64_t number = 0;

    input_fill(input, &number, size);
    return number;
}

void *input_copy(struct input input)
{
    return memcpy(must_alloc(input.left), input.at, input.left);
}

char *input_text(struct input input)
{
    return memcpy(must_alloc(input.left + 1), input.at, input.left);
}

void *input_tar(struct input input)
{
    struct tar_header *blocks = input_copy(input);

    for (struct tar_header *block = blocks; block < blocks + input.left / TAR_BLOCK; block++)
        if (memcmp(block->magic, TMAGIC, strlen(TMAGIC)) == 0)
            snprintf(block->checksum, sizeof(block->checksum), "%07o", tar_checksum(*block));
    return blocks;
}

int fuzz_file(const void *bytes, size_t size)
{
    int fd = memfd_create("input", MFD_CLOEXEC);

    require(pwrite(fd, bytes, size, 0) == (ssize_t)size);
    return fd;
}

void fuzz_write(const char *path, const char *text)
{
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);

    require(fd >= 0 && fd_write_all(fd, text, strlen(text)) == 0);
}

void fuzz_socket_pair(int type, int ends[2])
{
    require(socketpair(AF_UNIX, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) == 0);
}

void fuzz_drain(int fd)
{
    static char sink[64 * KIB];

    while (fd >= 0 && read(fd, sink, sizeof(sink)) > 0)
        continue;
}

static void clear(int parent, const char *name)
{
    require(fchmodat(parent, name, S_IRWXU, 0) == 0);
    DIR *listing = fdopendir(openat(parent, name, O_RDONLY | O_NOFOLLOW | O_CLOEXEC));
    assert(listing);
    for (const struct dirent *entry; (entry = readdir(listing));) {
        if (!strcmp(entry->d_name, ".") || !strcmp(entry->d_name, "..") ||
            unlinkat(dirfd(listing), entry->d_name, 0) == 0)
            continue;
        assert(errno == EISDIR);
        clear(dirfd(listing), entry->d_name);
        require(unlinkat(dirfd(listing), entry->d_name, AT_REMOVEDIR) == 0);
    }
    closedir(listing);
}

void fuzz_clear(const char *path)
{
    if (mkdir(path, S_IRWXU) < 0)
        clear(AT_FDCWD, path);
}

uint64_t fuzz_stamp(const char *path)
{
    struct stat file;

    require(lstat(path, &file) == 0);
    return (uint64_t)file.st_ctim.tv_sec * NS_PER_S + (uint64_t)file.st_ctim.tv_nsec;
}

/* By its hash: libFuzzer would learn the text from a comparison, and put it in the input. */
__attribute__((no_sanitize("coverage"))) bool fuzz_shows_secret(const void *bytes, size_t size)
{
    const size_t length = strlen(FUZZ_SECRET);

    for (const char *at = bytes; size >= length; at++, size--)
        if (*at == *FUZZ_SECRET &&
            hash_bytes(HASH_START, at, length) == hash_bytes(HASH_START, FUZZ_SECRET, length))
            return true;
    return false;
}

/* Reading stays free, for the sanitizers' reports. */
static void confine_writes(void)
{
    const uint64_t reading =
        LANDLOCK_ACCESS_FS_EXECUTE | LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR;
    struct landlock_ruleset_attr handled = {(2 * LANDLOCK_ACCESS_FS_REFER - 1) & ~reading};
    AUTO_CLOSE int ruleset =
        (int)syscall(SYS_landlock_create_ruleset, &handled, sizeof(handled), 0);
    AUTO_CLOSE int here = open(".", O_PATH), null = open("/dev/null", O_PATH);
    const struct landlock_path_beneath_attr rules[] = {{handled.handled_access_fs, here},
                                                       {LANDLOCK_ACCESS_FS_WRITE_FILE, null}};

    for (size_t i = 0; i < ARRAY_SIZE(rules); i++)
        require(!syscall(SYS_landlock_add_rule, ruleset, LANDLOCK_RULE_PATH_BENEATH, &rules[i], 0));
    require(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    require(syscall(SYS_landlock_restrict_self, ruleset, 0) == 0);
}

/* libFuzzer's own limit is on the wall clock. On this signal it ends after the input in hand. */
static void processor_time_is_up(int signal)
{
    (void)signal;
    raise(SIGUSR1);
}

__attribute__((weak)) void fuzz_setup(void)
{
}

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    (void)argc, (void)argv;
    if (!getenv("AGENTVM_TEST_INTERFACES")) {
        log_line("this runs only isolated: use tests/fuzz/run");
        exit(EXIT_FAILURE);
    }
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    signal(SIGXCPU, processor_time_is_up);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){FILE_SIZE_MAX, FILE_SIZE_MAX});
    confine_writes();
    fuzz_clear(FUZZ_SCRATCH);
    fuzz_setup();
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!fuzz_shows_secret(data, size))
        fuzz_one(&(struct input){data, size});

    AUTO_CLOSE int lowest_free = dup(STDOUT_FILENO);
    assert(lowest_free >= 0 && lowest_free < DESCRIPTORS_MAX);
    return 0;
}
