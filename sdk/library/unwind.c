/*
 * Running out of memory in a program that is not ours. The library's objects are compiled with
 * -fexceptions, so unwinding runs their cleanups, and every descriptor is closed. The last cleanup
 * is call_leave's, which ends the unwinding, and the public function returns its failure.
 */
#include <unwind.h>

#include "sdk/public/call.h"

static _Unwind_Reason_Code go_on(int version, _Unwind_Action actions, _Unwind_Exception_Class kind,
                                 struct _Unwind_Exception *exception,
                                 struct _Unwind_Context *context, void *argument)
{
    (void)version, (void)actions, (void)kind, (void)exception, (void)context, (void)argument;
    return _URC_NO_REASON;
}

void out_of_memory(void)
{
    static __thread struct _Unwind_Exception exception;

    call_is_unwinding = true;
    _Unwind_ForcedUnwind(&exception, go_on, NULL);
    abort(); /* no public function is under way */
}
