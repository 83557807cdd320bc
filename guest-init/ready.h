/* Init's ready point, at which a start snapshot is taken. */
#pragma once

/* Returns once in the guest that was saved, and once in each of its clones. */
void ready_pass(void);
