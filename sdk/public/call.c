#include "sdk/public/call.h"

#include <pthread.h>
#include <string.h>

#include "base/text.h"
#include "proto/options.h"
#include "proto/record.h"
#include "sdk/connection.h"

__thread bool call_is_unwinding;

const char *agentvm_version(void)
{
    return AGENTVM_VERSION;
}

void call_enter(struct call *call, struct agentvm_error *callers)
{
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &call->cancel_state);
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
        call->err = (struct error){ENOMEM, "out of memory"};
        _longjmp(call->on_no_memory, 1);
    }
    if (callers && call->err.text[0]) {
        callers->code = call->err.code;
        text_escape(callers->message, sizeof(callers->message), call->err.text,
                    strlen(call->err.text));
    }
    pthread_setcancelstate(call->cancel_state, NULL);
}

int call_invalid(struct error *err)
{
    err->code = EINVAL;
    return -1;
}

void call_lacks(const char *what, struct error *err)
{
    error_set(err, "the argument `%s` is NULL", what);
    call_invalid(err);
}

bool call_is_name(const char *name, struct error *err)
{
    return GIVEN(name) && (record_check_name(name, err) == 0 || call_invalid(err) == 0);
}

static int add_option(json_t *options, const char *string, unsigned trait, struct error *err)
{
    AUTO_FREE char *name = must_format("%s", string);
    char *value = name;

    strsep(&value, "=");

    const struct option_row *row = options_find(name);
    if (!row)
        return error_set(err, "there is no option '%.100s': write name=value, with no dashes",
                         name);
    if (!(row->traits & trait) && strcmp(name, "entrypoint") != 0)
        return error_set(err, "'%s' is not an option of a %s", name,
                         trait == OPTION_SANDBOX ? "sandbox" : "command");
    if (row->argument && !value)
        return error_set(err, "the option '%s' needs a value: %s=%s", name, name, row->argument);
    return options_set(options, row, value, NULL, err) < 0 ? error_wrap(err, "%s", name) : 0;
}

json_t *call_options(const char *const *strings, unsigned trait, struct error *err)
{
    json_auto_t *options = json_object();

    for (; strings && *strings; strings++) {
        if (add_option(options, *strings, trait, err) < 0) {
            call_invalid(err);
            return NULL;
        }
    }
    return json_incref(options);
}

/* Not json_dumps: the host may have given jansson an allocator that free() does not match. */
char *call_json_text(json_t *value)
{
    json_auto_t *held = value;
    size_t size = held ? json_dumpb(held, NULL, 0, JSON_COMPACT) : 0;
    char *text = held ? must_alloc(size + 1) : NULL;

    if (held && (!size || json_dumpb(held, text, size, JSON_COMPACT) != size)) {
        free(text);
        out_of_memory();
    }
    return text;
}

int call_request(const char *name, json_t *request, struct error *err)
{
    json_auto_t *answer = connection_call(name, request, err);

    return answer ? 0 : -1;
}
