/*
 * What init adds to the root for its own purposes: mount points, and files such as /etc/hosts.
 * They lie on the sandbox's disk like any other, and an export leaves them out.
 */
#pragma once

#include "base/error.h"

enum scaffold_file {
    SCAFFOLD_HOSTNAME,
    SCAFFOLD_HOSTS,
    SCAFFOLD_MACHINE_ID,
    SCAFFOLD_RESOLVER,
    SCAFFOLD_KNOWN_HOSTS,
};

/* Replaces whatever the image has there, but never writes into a share. */
int scaffold_write(enum scaffold_file file, const char *content, struct error *err);
/* Makes a directory or an empty file, and its parents, where missing. */
int scaffold_make_mount_point(const char *path, bool is_directory, struct error *err);
/* Removes what that has made for `path`, as far as it is still empty. */
void scaffold_remove_mount_point(const char *path);
/* Has /etc/gitconfig include the identity, which itself stays off the disk. */
void scaffold_include_git_identity(void);

/* For an export: as tar_pack_root's `locate`. */
int scaffold_locate(int dir, const char *name, const char *path);
