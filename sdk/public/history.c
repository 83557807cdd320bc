/* agentvm.h: the history of a live share. */
#include "core/history/history.h"
#include "sdk/public/call.h"

char *agentvm_history(const char *where, struct agentvm_error *error)
{
    CALL(error, NULL);
    struct selection selection = {0};
    struct steps steps = {0};

    if (!GIVEN(where) || history_locate(caller->pool, &selection, where, err) < 0 ||
        history_list(caller->pool, selection.root, &steps, err) < 0)
        return NULL;
    return call_json_list(&step_shape, &steps);
}

char *agentvm_history_changes(const char *where, const char *step, const char *const *paths,
                              struct agentvm_error *error)
{
    CALL(error, NULL);
    struct selection selection = {.step = step, .paths = texts_of(paths)};
    struct diff diff = {0};

    if (!GIVEN(where) || history_locate(caller->pool, &selection, where, err) < 0 ||
        history_diff(caller->pool, &selection, NULL, &diff, err) < 0)
        return NULL;
    return call_json_list(&changed_file_shape, &diff);
}

char *agentvm_history_diff(const char *where, const char *step, const char *const *paths,
                           size_t *size, struct agentvm_error *error)
{
    CALL(error, NULL);
    struct selection selection = {.step = step, .paths = texts_of(paths)};
    AUTO_CALL_PATCH struct call_patch patch = {0};

    if (!GIVEN(where) || history_locate(caller->pool, &selection, where, err) < 0 ||
        history_diff(caller->pool, &selection, call_patch_begin(&patch), &(struct diff){0}, err) <
            0)
        return NULL;
    return call_patch_take(&patch, size);
}

char *agentvm_undo(const char *where, const char *step, const char *const *paths,
                   struct agentvm_error *error)
{
    CALL(error, NULL);
    struct selection selection = {.step = step, .paths = texts_of(paths)};
    struct undone undone = {0};

    if (!GIVEN(where) || history_locate(caller->pool, &selection, where, err) < 0 ||
        history_undo(caller->pool, &selection, &undone, err) < 0)
        return NULL;
    return call_json(&undone_shape, &undone);
}
