/* --idle: a kept sandbox that nobody uses and that does next to nothing suspends itself. */
#pragma once

struct sandbox;

/* The loop calls it after every turn, so that no short use goes unseen. */
void idle_observe(struct sandbox *sandbox);
