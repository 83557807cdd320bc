/* What udev, systemd or a container engine would have set up, and programs take for granted. */
#pragma once

/* /dev, /proc and a new /run are mounted. A kernel or an image that lacks a part goes without it.
 */
void defaults_apply(void);
