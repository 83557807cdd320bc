/* Feeding a command from memory, and keeping a bounded part of its output. */
#pragma once

#include "sdk/agentvm.h"
#include "sdk/command.h"

/*
 * Moves all three streams at once, until the command's outcome has come, and returns that. The
 * caller frees `outputs`, which begin zeroed, even after a failure.
 */
json_t *capture_run(struct command *command, const struct agentvm_capture *capture,
                    struct agentvm_output *outputs[2], struct error *err);
