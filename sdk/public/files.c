/* agentvm.h: files and trees into and out of a sandbox. */
#include <fcntl.h>

#include "core/files.h"
#include "sdk/public/call.h"

char *agentvm_read_file(const char *name, const char *path, uint64_t offset, size_t limit,
                        size_t *size, struct agentvm_error *error)
{
    CALL(error, NULL);
    if (!call_is_name(name, err) || !GIVEN(path))
        return NULL;
    return files_read(caller, name, path, offset, limit, size ?: &(size_t){0}, err);
}

int agentvm_write_file(const char *name, const char *path, const void *bytes, size_t size,
                       struct agentvm_error *error)
{
    CALL(error, -1);
    if (!call_is_name(name, err) || !GIVEN(path) || (size && !GIVEN(bytes)))
        return -1;
    return files_write(caller, name, path, bytes, size, err);
}

char *agentvm_list_files(const char *name, const char *path, struct agentvm_error *error)
{
    CALL(error, NULL);
    struct file_entries entries = {0};

    if (!call_is_name(name, err) || !GIVEN(path) ||
        files_list(caller, name, path, &entries, err) < 0)
        return NULL;
    return call_json_list(&file_entry_shape, &entries);
}

char *agentvm_stat_file(const char *name, const char *path, struct agentvm_error *error)
{
    CALL(error, NULL);
    const struct file_entry *entry;

    if (!call_is_name(name, err) || !GIVEN(path) || files_stat(caller, name, path, &entry, err) < 0)
        return NULL;
    return entry ? call_json(&file_entry_shape, entry) : call_text("null");
}

static int change_path(const char *tool, const char *name, const char *path,
                       struct agentvm_error *error)
{
    CALL(error, -1);
    if (!call_is_name(name, err) || !GIVEN(path))
        return -1;
    return files_change(caller, name, TEXTS(tool, path), err);
}

int agentvm_make_directory(const char *name, const char *path, struct agentvm_error *error)
{
    return change_path("mkdir", name, path, error);
}

int agentvm_remove_file(const char *name, const char *path, struct agentvm_error *error)
{
    return change_path("remove", name, path, error);
}

int agentvm_rename_file(const char *name, const char *path, const char *new_path,
                        struct agentvm_error *error)
{
    CALL(error, -1);
    if (!call_is_name(name, err) || !GIVEN(path) || !GIVEN(new_path))
        return -1;
    return files_change(caller, name, TEXTS("rename", path, new_path), err);
}

int agentvm_copy_in(const char *name, const char *host_path, const char *guest_path,
                    struct agentvm_error *error)
{
    CALL(error, -1);
    if (!call_is_name(name, err) || !GIVEN(host_path) || !GIVEN(guest_path))
        return -1;
    return files_put(caller, name, host_path, guest_path, err);
}

int agentvm_copy_out(const char *name, const char *guest_path, const char *host_path,
                     struct agentvm_error *error)
{
    CALL(error, -1);
    if (!call_is_name(name, err) || !GIVEN(guest_path) || !GIVEN(host_path))
        return -1;
    return files_get(caller, name, guest_path, host_path, err);
}

int agentvm_export(const char *name, int fd, struct agentvm_error *error)
{
    CALL(error, -1);
    if (!call_is_name(name, err))
        return -1;
    /* The number of a closed descriptor would go to one of our own sockets. */
    if (fcntl(fd, F_GETFD) < 0)
        return error_usage(err, "descriptor %d is not open", fd);
    return files_export(caller, name, fd, err);
}
