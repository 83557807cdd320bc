/* How large an image, and what describes one, may be. docs/limits.md states these. */
#pragma once

#include "base/util.h"

#define IMAGE_BYTES_MAX (64 * GIB) /* of all layers, expanded: the disk that one can fill */
#define IMAGE_ENTRIES_MAX 4000000  /* in all layers: each costs about 130 bytes of memory */
#define IMAGE_TEXT_MAX (256 * MIB) /* of names, link targets and attributes, held in memory */
#define IMAGE_DEPTH_MAX 1024       /* of nested directories: bounds recursion */
#define IMAGE_LAYERS_MAX 512       /* Docker stops at 127. Each takes a descriptor in a pull */
#define IMAGE_MEMBERS_MAX 16384    /* files in an OCI or Docker archive, listed in memory */

#define IMAGE_DOCUMENT_MAX (4 * MIB) /* a manifest, an index or a config; registries' own limit */
#define IMAGE_INDEX_DEPTH_MAX 4      /* indexes within indexes */
#define IMAGE_NAME_MAX 255           /* of a reference, which becomes the name of a file */

#define IMAGE_DISK_MIN (16 * MIB)      /* a sandbox's own disk: room for the smallest journal */
#define IMAGE_DISK_MAX (4 * GIB * KIB) /* and well within 32-bit block numbers */
