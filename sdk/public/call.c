#include "sdk/public/call.h"

#include <pthread.h>

#include "base/text.h"
#include "base/typos.h"
#include "proto/json.h"
#include "spec/record.h"

static_assert((int)AGENTVM_USAGE == ERROR_USAGE && (int)AGENTVM_REFUSED == ERROR_REFUSED,
              "agentvm.h numbers the kinds as we do");

__thread bool call_is_unwinding;

const char *agentvm_version(void)
{
    return AGENTVM_VERSION;
}

void call_enter(struct call *call, struct agentvm_error *callers)
{
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &call->cancel_state);
    call->pool = (struct pool){0};
    call->caller = (struct caller){.pool = &call->pool};
    call->callers = callers;
    call->err.text[0] = '\0';
    errno = 0;
}

/* As the first variable of its function, `call` is the last to be cleaned up. */
void call_leave(struct call *call)
{
    struct agentvm_error *callers = call->callers;

    if (call_is_unwinding) {
        call_is_unwinding = false;
        call->err = (struct error){ENOMEM, "out of memory", ERROR_HOST};
        _longjmp(call->on_no_memory, 1);
    }
    if (callers && call->err.text[0]) {
        callers->code = call->err.kind == ERROR_USAGE ? EINVAL : call->err.code;
        callers->kind = (enum agentvm_error_kind)call->err.kind;
        text_escape(callers->message, sizeof(callers->message), call->err.text,
                    strlen(call->err.text));
    }
    pool_free(&call->pool);
    pthread_setcancelstate(call->cancel_state, NULL);
}

void call_lacks(const char *what, struct error *err)
{
    error_usage(err, "the argument `%s` is NULL", what);
}

bool call_is_name(const char *name, struct error *err)
{
    return GIVEN(name) && record_check_name(name, err) == 0;
}

static int report_unknown(struct pool *pool, const char *name, unsigned trait, struct error *err)
{
    struct texts known = {0};

    for (const struct option_row *row = option_rows; row->name; row++)
        if (row->traits & trait)
            APPEND(pool, &known, row->name);
    if (*name == '-')
        return error_usage(err, "there is no option '%.100s': write name=value, with no dashes",
                           name);

    const char *guess = typos_guess(name, known);
    return error_usage(err, "there is no option '%.100s'%s", name,
                       guess ? pool_format(pool, ": did you mean %s?", guess) : "");
}

const struct options *call_options(struct caller *caller, const char *const *strings,
                                   unsigned trait, const char *extra, struct error *err)
{
    struct options options = {0};

    for (; strings && *strings; strings++) {
        char *value = pool_format(caller->pool, "%s", *strings);
        const char *name = strsep(&value, "=");
        const struct option_row *row = options_find(name);

        if (!row)
            return AS_NULL(report_unknown(caller->pool, name, trait, err));
        if (!(row->traits & trait) && !text_equals(name, extra))
            return AS_NULL(error_usage(err, "'%s' is not an option of a %s", name,
                                       trait == OPTION_SANDBOX ? "sandbox" : "command"));
        if (row->argument && !value)
            return AS_NULL(error_usage(err, "the option '%s' needs a value: %s=%s", name, name,
                                       row->argument));
        if (options_set(caller->pool, &options, row, value, NULL, err) < 0)
            return AS_NULL(error_wrap(err, "%s", name));
    }
    return POOL_COPY(caller->pool, options);
}

char *call_text(const char *text)
{
    return text ? must_format("%s", text) : NULL;
}

char *call_json(const struct shape *shape, const void *value)
{
    json_auto_t *json = value ? shape_write(shape, value) : NULL;

    return json ? json_to_text(json, JSON_COMPACT) : NULL;
}

char *call_json_list(const struct shape *shape, const void *list)
{
    json_auto_t *json = shape_write_list(shape, list);

    return json_to_text(json, JSON_COMPACT);
}

const struct patch_output *call_patch_begin(struct call_patch *patch)
{
    if (!(patch->output.file = open_memstream(&patch->text, &patch->size)))
        out_of_memory();
    return &patch->output;
}

char *call_patch_take(struct call_patch *patch, size_t *size)
{
    if (ferror(patch->output.file) || fclose(TAKE(patch->output.file)) != 0 || !patch->text)
        out_of_memory();
    if (size)
        *size = patch->size;
    return TAKE(patch->text);
}

void call_patch_free(struct call_patch *patch)
{
    if (patch->output.file)
        fclose(patch->output.file);
    free(patch->text);
}
