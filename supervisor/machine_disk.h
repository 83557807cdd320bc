/*
 * A throwaway guest mounts its disk before the start snapshot, although each clone gets another.
 * That is sound if each is new, from the same template, and the guest has written nothing to its
 * own but the superblock, which it never reads again.
 */
#pragma once

#include "base/error.h"

#define MACHINE_DISK_SUPERBLOCK_SIZE 1024

/*
 * The superblock of a new disk, whose UUID tells its template from any other. False if the host's
 * filesystem hides its holes, as the rest would then take too long to read.
 */
bool machine_disk_identify(int disk, char superblock[MACHINE_DISK_SUPERBLOCK_SIZE]);

/* Fails unless all that follows the superblock is as in a new disk. */
int machine_disk_check_new(int disk, struct error *err);
