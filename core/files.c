#include "core/files.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/text.h"
#include "core/capture.h"
#include "core/launch.h"
#include "proto/status.h"
#include "proto/tar.h"

#define LISTING_MAX (64 * MIB) /* some 500,000 entries */

/* clang-format off */
const struct shape file_entry_shape = SHAPE(file_entry,
    MEMBER(file_entry, name, "name", MEMBER_REQUIRED),
    MEMBER(file_entry, type, "type", MEMBER_REQUIRED),
    MEMBER(file_entry, size, "size", 0),
    MEMBER(file_entry, mode, "mode", 0),
    MEMBER(file_entry, uid, "uid", 0),
    MEMBER(file_entry, gid, "gid", 0),
    MEMBER(file_entry, modified, "modified", 0),
    MEMBER(file_entry, target, "target", 0));
/* clang-format on */

/* The host's part in a transfer. It fails with the code EPIPE if the guest's part ended first. */
struct transfer {
    int (*move)(const struct transfer *transfer, const int streams[3], struct error *err);
    const char *path, *name;
    int output;
    files_reader *reader;
    void *context;
};

static int send_tree(const struct transfer *transfer, const int streams[3], struct error *err)
{
    return tar_pack(transfer->path, false, streams[STDIN_FILENO], err);
}

static int receive_tree(const struct transfer *transfer, const int streams[3], struct error *err)
{
    return tar_unpack(streams[STDOUT_FILENO], transfer->path, transfer->name, false, err);
}

static int receive_archive(const struct transfer *transfer, const int streams[3], struct error *err)
{
    char buffer[64 * KIB];
    ssize_t got;

    while ((got = fd_read_all(streams[STDOUT_FILENO], buffer, sizeof(buffer))) > 0)
        if (fd_write_all(transfer->output, buffer, (size_t)got) < 0)
            return error_set(err, "cannot write the archive: %s", strerror(errno));
    return got < 0 ? error_errno(err, "cannot read from the sandbox") : 0;
}

static int call_reader(const struct transfer *transfer, const int streams[3], struct error *err)
{
    return transfer->reader(transfer->context, streams[STDOUT_FILENO], err);
}

/* A reader that goes away must not end the program that has this library in it. */
static int move_without_sigpipe(const struct transfer *transfer, const int streams[3],
                                struct error *err)
{
    sigset_t pipe, before;

    sigemptyset(&pipe);
    sigaddset(&pipe, SIGPIPE);
    sigprocmask(SIG_BLOCK, &pipe, &before);
    int result = transfer->move(transfer, streams, err);
    if (result < 0)
        sigtimedwait(&pipe, NULL, &(struct timespec){0});
    sigprocmask(SIG_SETMASK, &before, NULL);
    return result;
}

/* Waits for the tool's end. One that is not finished gets there by finding its streams closed. */
static int await_tool(struct execution *tool, const char *sandbox, struct pool *pool,
                      struct error *err)
{
    char complaint[sizeof(err->text) / 2] = "", rest[4 * KIB];

    shutdown(tool->streams[STDIN_FILENO], SHUT_WR);
    shutdown(tool->streams[STDOUT_FILENO], SHUT_RDWR);
    while (read(tool->streams[STDOUT_FILENO], rest, sizeof(rest)) > 0)
        continue;
    fd_read_all(tool->streams[STDERR_FILENO], complaint, sizeof(complaint) - 1);
    shutdown(tool->streams[STDERR_FILENO], SHUT_RDWR);

    const struct reply *reply = execution_wait(tool, -1, pool, err);
    if (reply->error)
        reply_to_error(reply, err);
    else if (reply->outcome->status && *text_trim(complaint))
        error_set(err, "%s", text_trim(complaint));
    else if (reply->outcome->status)
        error_set(err, "the transfer ended with status %" PRIu64, reply->outcome->status);
    return reply->outcome->status ? error_wrap(err, "%s", sandbox) : 0;
}

static int run_tool(struct caller *caller, const char *sandbox, struct texts argv,
                    const struct transfer *transfer, struct error *err)
{
    AUTO_EXECUTION struct execution tool = EXECUTION_CLOSED;
    struct error consequence;

    if (execution_start(caller, &tool, sandbox, REQUEST_EXEC, &(struct command){argv, .tool = true},
                        err) < 0)
        return -1;
    int result = move_without_sigpipe(transfer, tool.streams, err);
    bool failed_first = result < 0 && err->code != EPIPE && err->code != ECONNRESET;
    if (await_tool(&tool, sandbox, caller->pool, failed_first ? &consequence : err) < 0)
        return -1;
    return result;
}

static int run(struct caller *caller, const char *sandbox, struct texts argv,
               const struct transfer *transfer, struct error *err)
{
    AUTO_LEASE struct lease lease = LEASE_NONE;

    if (launch_sandbox(caller, &(struct launch){LAUNCH_INSPECT, .name = sandbox}, &lease, err) < 0)
        return -1;

    int result = run_tool(caller, sandbox, argv, transfer, err);
    return launch_release(&lease, result < 0 ? &(struct error){0} : err) < 0 ? -1 : result;
}

int files_read_tool(struct caller *caller, const char *sandbox, struct texts argv,
                    files_reader *reader, void *context, struct error *err)
{
    return run_tool(caller, sandbox, argv,
                    &(struct transfer){.move = call_reader, .reader = reader, .context = context},
                    err);
}

int files_put(struct caller *caller, const char *sandbox, const char *host_path,
              const char *guest_path, struct error *err)
{
    const char *name = basename(pool_format(caller->pool, "%s", host_path));

    if (faccessat(AT_FDCWD, host_path, F_OK, AT_SYMLINK_NOFOLLOW) < 0 && errno == ENOENT)
        return error_of(err, ERROR_NOT_FOUND, "cannot read %s: %s", host_path, strerror(ENOENT));
    return run(caller, sandbox, TEXTS("unpack", guest_path, name),
               &(struct transfer){.move = send_tree, .path = host_path}, err);
}

int files_get(struct caller *caller, const char *sandbox, const char *guest_path,
              const char *host_path, struct error *err)
{
    const char *name = basename(pool_format(caller->pool, "%s", guest_path));

    return run(caller, sandbox, TEXTS("pack", guest_path),
               &(struct transfer){.move = receive_tree, .path = host_path, .name = name}, err);
}

int files_export(struct caller *caller, const char *sandbox, int output, struct error *err)
{
    return run(caller, sandbox, TEXTS("export"),
               &(struct transfer){.move = receive_archive, .output = output}, err);
}

int files_export_to(struct caller *caller, const char *sandbox, const char *path, struct error *err)
{
    struct stat old;
    bool is_special = stat(path, &old) == 0 && !S_ISREG(old.st_mode);
    char *draft = pool_format(caller->pool, "%s.XXXXXX", path);
    AUTO_CLOSE int fd = is_special ? open(path, O_WRONLY | O_CLOEXEC) : mkostemp(draft, O_CLOEXEC);

    if (fd < 0)
        return error_errno(err, "cannot write %s", path);
    int result = files_export(caller, sandbox, fd, err);
    if (is_special)
        return result;
    if (result == 0 && (fsync(fd) < 0 || rename(draft, path) < 0))
        result = error_errno(err, "cannot write %s", path);
    if (result < 0)
        unlink(draft);
    return result;
}

static enum error_kind kind_of_status(uint64_t status)
{
    if (status == TOOL_NOT_FOUND)
        return ERROR_NOT_FOUND;
    return status == TOOL_EXISTS ? ERROR_EXISTS : ERROR_HOST;
}

/* A tool that fails gives its reason on standard error. */
static int run_as_user(struct caller *caller, const char *sandbox, struct texts argv,
                       struct capture *capture, struct error *err)
{
    AUTO_EXECUTION struct execution tool = EXECUTION_CLOSED;
    struct command command = {argv, .tool = true, .as_user = true};
    const struct reply *reply =
        execution_start(caller, &tool, sandbox, REQUEST_EXEC, &command, err) < 0
            ? NULL
            : capture_run(capture, &tool, caller->pool, err);

    if (!reply || reply->error)
        return reply ? reply_to_error(reply, err) : -1;
    if (reply->outcome->status && capture->outputs[1].size)
        return error_of(err, kind_of_status(reply->outcome->status), "%s",
                        text_trim(capture->outputs[1].bytes));
    if (reply->outcome->status)
        return error_set(err, "%s ended with status %" PRIu64, *argv.items, reply->outcome->status);
    return 0;
}

char *files_read(struct caller *caller, const char *sandbox, const char *path, uint64_t offset,
                 size_t limit, size_t *size, struct error *err)
{
    AUTO_CAPTURE struct capture capture = {.head = MAX(limit, sizeof(err->text))};
    const char *from = pool_format(caller->pool, "%" PRIu64, offset);
    const char *most = pool_format(caller->pool, "%zu", MIN(limit, (size_t)INT64_MAX));

    if (run_as_user(caller, sandbox, TEXTS("read", path, from, most), &capture, err) < 0)
        return NULL;
    *size = MIN(capture.outputs[0].size, limit);
    capture.outputs[0].bytes[*size] = '\0';
    return TAKE(capture.outputs[0].bytes);
}

int files_write(struct caller *caller, const char *sandbox, const char *path, const void *bytes,
                size_t size, struct error *err)
{
    AUTO_CAPTURE struct capture capture = {bytes, size, .head = sizeof(err->text)};

    return run_as_user(caller, sandbox, TEXTS("write", path), &capture, err);
}

static json_t *ask_tool(struct caller *caller, const char *sandbox, struct texts argv,
                        struct error *err)
{
    AUTO_CAPTURE struct capture capture = {.head = LISTING_MAX};
    const struct captured *output = &capture.outputs[0];

    if (run_as_user(caller, sandbox, argv, &capture, err) < 0)
        return NULL;
    if (output->omitted)
        return AS_NULL(error_set(err, "the listing is over %d MiB", (int)(LISTING_MAX / MIB)));
    return json_loadb(output->bytes, output->size, JSON_DECODE_ANY, &(json_error_t){0})
               ?: AS_NULL(error_set(err, "the guest's answer is not JSON"));
}

int files_list(struct caller *caller, const char *sandbox, const char *path,
               struct file_entries *entries, struct error *err)
{
    json_auto_t *answer = ask_tool(caller, sandbox, TEXTS("list", path), err);

    return answer ? shape_read_list(&file_entry_shape, entries, answer, caller->pool, err) : -1;
}

int files_stat(struct caller *caller, const char *sandbox, const char *path,
               const struct file_entry **entry, struct error *err)
{
    json_auto_t *answer = ask_tool(caller, sandbox, TEXTS("stat", path), err);

    *entry = NULL;
    if (!answer || json_is_null(answer))
        return answer ? 0 : -1;
    *entry = shape_read(&file_entry_shape, answer, caller->pool, err);
    return *entry ? 0 : -1;
}

int files_change(struct caller *caller, const char *sandbox, struct texts argv, struct error *err)
{
    AUTO_CAPTURE struct capture capture = {.head = sizeof(err->text)};

    return run_as_user(caller, sandbox, argv, &capture, err);
}
