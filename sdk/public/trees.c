/* agentvm.h: trees of files into and out of a sandbox. */
#include <fcntl.h>

#include "sdk/files.h"
#include "sdk/public/call.h"

int agentvm_copy_in(const char *name, const char *host_path, const char *guest_path,
                    struct agentvm_error *error)
{
    CALL(error, -1);
    if (!call_is_name(name, err) || !GIVEN(host_path) || !GIVEN(guest_path))
        return -1;
    return files_put(name, host_path, guest_path, err);
}

int agentvm_copy_out(const char *name, const char *guest_path, const char *host_path,
                     struct agentvm_error *error)
{
    CALL(error, -1);
    if (!call_is_name(name, err) || !GIVEN(guest_path) || !GIVEN(host_path))
        return -1;
    return files_get(name, guest_path, host_path, err);
}

int agentvm_export(const char *name, int fd, struct agentvm_error *error)
{
    CALL(error, -1);
    if (!call_is_name(name, err))
        return -1;
    /* The number of a closed descriptor would go to one of our own sockets. */
    if (fcntl(fd, F_GETFD) < 0)
        return error_code(err, EINVAL, "descriptor %d is not open", fd);
    return files_export(name, fd, err);
}
