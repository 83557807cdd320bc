/* The guest's DNS questions. */
#pragma once

#include "proto/net.h"

/* The report's name has a NUL; nothing else in it has been checked. */
void questions_answer(const struct net_report *report);
void questions_cancel_all(void);
