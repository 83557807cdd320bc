/* --ssh-agent: the host's agent lists its keys and signs for the guest, and does nothing else. */
#pragma once

#include "base/error.h"

/* Fails unless an agent answers at SSH_AUTH_SOCK. */
int ssh_agent_open(struct error *err);
