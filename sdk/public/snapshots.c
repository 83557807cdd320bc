/* agentvm.h: snapshots and forks. */
#include "sdk/snapshots.h"

#include "sdk/public/call.h"

char *agentvm_snapshot_save(const char *name, const char *label, struct agentvm_error *error)
{
    CALL(error, NULL);

    return call_is_name(name, err) ? call_json_text(snapshots_save(name, label, false, err)) : NULL;
}

char *agentvm_snapshot_list(const char *name, struct agentvm_error *error)
{
    CALL(error, NULL);

    return call_is_name(name, err) ? call_json_text(snapshots_list(name, err)) : NULL;
}

int agentvm_snapshot_remove(const char *name, const char *label, struct agentvm_error *error)
{
    CALL(error, -1);

    return call_is_name(name, err) && GIVEN(label) ? snapshots_remove(name, label, err) : -1;
}

int agentvm_snapshot_restore(const char *name, const char *label, struct agentvm_error *error)
{
    CALL(error, -1);
    int starts = call_is_name(name, err) ? snapshots_restore(name, label, err) : -1;

    return starts > 0 ? call_start(name, err) : starts;
}

int agentvm_fork(const char *name, const char *clone, struct agentvm_error *error)
{
    CALL(error, -1);
    int starts =
        call_is_name(name, err) && call_is_name(clone, err) ? snapshots_fork(name, clone, err) : -1;

    return starts > 0 ? call_start(clone, err) : starts;
}
