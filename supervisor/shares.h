/*
 * The supervisor's side of the shares: it opens them, hands them to the file server, and reopens
 * single files for it. It trusts nothing that the server sends.
 */
#pragma once

#include <sys/types.h>

#include "spec/spec.h"
#include "wire/reports.h"

enum share_stage {
    SHARE_STAYS,
    SHARE_ARRIVES,
    SHARE_LEAVES,
    SHARE_GONE,
};

struct share {
    const char *host, *guest;
    uint64_t label; /* its name in the root of the guest's virtio-fs mount: at first, its index */
    enum share_stage stage;
    bool read_only, is_directory;
    bool is_reviewed; /* it is read-only on the host, and all the guest's changes are held back */
};

struct shares;

/* Opens the workspace, which comes first, and each mount. It keeps `spec`. */
struct shares *shares_open(const struct spec *spec, struct error *err);
/* The same with other mounts than the spec's, which it does not keep. */
struct shares *shares_open_with(const struct spec *spec, struct mounts mounts, struct error *err);
void shares_close(struct shares *shares);

/* For any change while they are served, it must know the file server's process. */
void shares_set_server(struct shares *shares, pid_t server);
/* Opens the mounts that arrive, and marks those that leave; or does nothing. */
int shares_begin_change(struct shares *shares, struct mounts mounts, struct error *err);
/* Takes that back, unless shares_ring has followed it. */
void shares_cancel_change(struct shares *shares);
void shares_end_change(struct shares *shares, bool keeps_arrivals);
/* Has the server ask for what has changed, which shares_channel_ready then tells it. */
void shares_ring(struct shares *shares);
bool shares_have_news(const struct shares *shares);

unsigned shares_count(const struct shares *shares);
const struct share *shares_get(const struct shares *shares, unsigned index);
/* Stands for all that a saved guest and its file server rely on. */
uint64_t shares_fingerprint(const struct shares *shares);
/* The names that a shadow can have. There are none if the shadows are fixed mount points. */
struct texts shares_shadow_names(const struct shares *shares, struct pool *pool);
/* The paths in the workspace of those that exist before the guest has made them. */
struct texts shares_first_shadows(const struct shares *shares, struct pool *pool);
/* Where the guest must find the workspace a second time, for its repository's sake; or NULL. */
const char *shares_alias(const struct shares *shares);
/* The repository that the workspace points to, if that is not shared for want of proof; or NULL. */
const char *shares_unconfirmed(const struct shares *shares);
/* A hidden file that git tracks, or NULL. */
const char *shares_find_exposed(struct shares *shares);
/* Fails if another directory has taken the path of one that the guest would change. */
int shares_check_unmoved(const struct shares *shares, struct error *err);

/*
 * Opens the stores for what is held back. Call it before shares_serve. `sandbox` is the path of the
 * sandbox's directory, which has that of review mode.
 */
int shares_open_stores(struct shares *shares, const char *sandbox, struct error *err);
/* From now on changes can be undone, unless the spec says otherwise. Call it before shares_serve.
 */
int shares_open_history(struct shares *shares, const char *sandbox, struct error *err);
/* Later changes belong to this command, or to another step. */
void shares_begin_run(struct shares *shares, struct texts argv);
void shares_end_step(struct shares *shares);
/* Once the file server has ended. shares_close does it too. */
void shares_close_history(struct shares *shares);

/* Sends the shares to a file server that has just been attached. `channel` stays the caller's. */
int shares_serve(struct shares *shares, int channel, struct error *err);
/*
 * A file on which the guest holds a lock, or NULL. It is exact after a save, and otherwise up to a
 * second old. The text is the server's: escape it.
 */
const char *shares_locked_file(const struct shares *shares);
/* Answers what the server has asked, without waiting. That it has ended is no error. */
int shares_channel_ready(struct shares *shares, struct error *err);
/* Why a change was refused or held back, if that is what the server has just told; or NULL. */
const char *shares_notice(const struct shares *shares, enum notice_topic *topic);
