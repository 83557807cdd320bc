/* The guest's filesystems: the image and the sandbox's own disk as one overlay, and the kernel's.
 */
#pragma once

#include "base/error.h"

#define ROOT_IMAGE "/image" /* from root_prepare until root_enter */

/* What every sandbox of this image has in common. It does not read the sandbox's disk. */
int root_prepare(struct error *err);
/* Mounts the disk, and makes the overlay the root of the mount namespace. */
int root_enter(bool kept, struct error *err);
/* Leaves the disk clean. No other process may be running. */
void root_leave(void);

/* The top of the sandbox's own ext4, which has no path once the overlay is the root. */
int root_disk(void);
/* The top of the image, likewise. */
int root_image(void);

/* Makes a directory and its parents where missing, open to all users. */
int root_make_dir(int dir, const char *path, struct error *err);
/* Shows `source` in `dir` at `target`, which is made if it is missing. */
int root_bind(int dir, const char *source, const char *target, struct error *err);
/* The same for what open_tree has returned. */
int root_attach(int tree, const char *target, struct error *err);
