/* agentvm.h: changes that are held back. */
#include "core/review/review.h"
#include "sdk/public/call.h"

char *agentvm_changes(const char *name, const char *const *paths, struct agentvm_error *error)
{
    CALL(error, NULL);
    struct review_place place;
    struct diff diff = {0};

    if (!GIVEN(name) || review_locate(caller->pool, name, &place, err) < 0 ||
        review_diff(caller, &place, texts_of(paths), NULL, &diff, err) < 0)
        return NULL;
    return call_json_list(&changed_file_shape, &diff);
}

char *agentvm_diff(const char *name, const char *const *paths, size_t *size,
                   struct agentvm_error *error)
{
    CALL(error, NULL);
    AUTO_CALL_PATCH struct call_patch patch = {0};
    struct review_place place;

    if (!GIVEN(name) || review_locate(caller->pool, name, &place, err) < 0 ||
        review_diff(caller, &place, texts_of(paths), call_patch_begin(&patch), &(struct diff){0},
                    err) < 0)
        return NULL;
    return call_patch_take(&patch, size);
}

char *agentvm_apply(const char *name, const char *const *paths, int force,
                    struct agentvm_error *error)
{
    CALL(error, NULL);
    struct applied applied = {0};
    struct review_place place;

    if (!GIVEN(name) || review_locate(caller->pool, name, &place, err) < 0 ||
        review_apply(caller, &place, texts_of(paths), force ? APPLY_FORCE : 0, &applied, err) < 0)
        return NULL;
    return call_json(&applied_shape, &applied);
}

char *agentvm_discard(const char *name, const char *const *paths, struct agentvm_error *error)
{
    CALL(error, NULL);
    struct discarded discarded = {0};
    struct review_place place;

    if (!GIVEN(name) || review_locate(caller->pool, name, &place, err) < 0 ||
        review_discard(caller, &place, texts_of(paths), &discarded, err) < 0)
        return NULL;
    return call_json(&discarded_shape, &discarded);
}
