/*
 * Which of git's settings a guest may make: those on a list, which name no program and no file.
 * Any other may stay as the user made it, or go. A new core.hooksPath waits for the user.
 */
#include <fcntl.h>
#include <fnmatch.h>

#include "guard/private.h"

#define OBJECT_FORMAT "extensions.objectformat"
#define HOOKS_PATH "core.hookspath"

/* Patterns, each before a space. */
static const char harmless[] =
    "core.repositoryformatversion core.filemode core.bare core.logallrefupdates core.ignorecase "
    "core.precomposeunicode core.symlinks core.autocrlf core.eol core.safecrlf core.whitespace "
    "core.quotepath core.abbrev core.compression core.commentchar core.sparsecheckout "
    "core.sparsecheckoutcone core.untrackedcache core.preloadindex core.trustctime core.checkstat "
    "core.longpaths core.commitgraph core.multipackindex core.splitindex "
    "extensions.worktreeconfig extensions.refstorage extensions.relativeworktrees "
    "extensions.preciousobjects index.version index.sparse index.skiphash feature.manyfiles "
    "user.name user.email user.useconfigonly author.name author.email committer.name "
    "committer.email color.* advice.* i18n.* column.* init.defaultbranch safe.directory "
    "remote.*.fetch remote.*.push remote.*.tagopt remote.*.prune remote.*.prunetags "
    "remote.*.mirror remote.*.promisor remote.*.partialclonefilter remote.*.gh-resolved "
    "remote.*.skipdefaultupdate remote.*.skipfetchall remote.*.followremotehead "
    "branch.*.merge branch.*.rebase branch.*.description branch.*.gh-merge-base "
    "branch.*.vscode-merge-base branch.autosetupmerge branch.autosetuprebase branch.sort "
    "submodule.active submodule.*.active submodule.*.branch submodule.*.ignore "
    "submodule.*.shallow submodule.*.fetchrecursesubmodules submodule.recurse "
    "pull.rebase pull.ff push.default push.autosetupremote push.followtags fetch.prune "
    "fetch.prunetags fetch.recursesubmodules merge.ff merge.conflictstyle merge.renamelimit "
    "rebase.autosquash rebase.autostash rebase.updaterefs rerere.enabled rerere.autoupdate "
    "commit.gpgsign commit.verbose commit.cleanup tag.gpgsign tag.sort diff.algorithm "
    "diff.renames diff.renamelimit diff.colormoved diff.mnemonicprefix diff.noprefix "
    "status.showuntrackedfiles status.short status.branch log.date log.decorate log.follow "
    "gc.auto gc.autodetach gc.autopacklimit maintenance.auto pack.threads http.postbuffer "
    "receive.denynonfastforwards lfs.repositoryformatversion lfs.*.access "
    "core.sharedrepository core.bigfilethreshold core.loosecompression core.packedgit* "
    "core.deltabasecachelimit core.fsync core.fsyncmethod core.fsyncobjectfiles core.ignorestat "
    "core.warnambiguousrefs core.filesreflocktimeout core.packedrefstimeout core.createobject "
    "core.checkroundtripencoding core.commentstring core.usereplacerefs core.notesref "
    "core.fscache core.hidedotfiles core.maxtreedepth feature.experimental "
    "pack.window pack.windowmemory pack.depth pack.compression pack.deltacachesize "
    "pack.deltacachelimit pack.packsizelimit pack.indexversion pack.usebitmaps pack.usesparse "
    "pack.writebitmap* pack.writereverseindex repack.writebitmaps repack.usedeltabaseoffset "
    "repack.packkeptobjects gc.aggressivedepth gc.aggressivewindow gc.bigpackthreshold "
    "gc.writecommitgraph gc.packrefs gc.cruftpacks gc.logexpiry gc.pruneexpire gc.*reflogexpire "
    "gc.*reflogexpireunreachable gc.rerereresolved gc.rerereunresolved gc.worktreepruneexpire "
    "maintenance.strategy maintenance.autodetach commitgraph.generationversion "
    "checkout.defaultremote checkout.guess checkout.workers checkout.thresholdforparallelism "
    "worktree.guessremote worktree.userelativepaths sparse.expectfilesoutsideofpatterns "
    "fetch.parallel fetch.all fetch.output fetch.fsckobjects fetch.unpacklimit "
    "fetch.writecommitgraph fetch.negotiationalgorithm fetch.showforcedupdates "
    "transfer.fsckobjects transfer.unpacklimit protocol.version submodule.fetchjobs "
    "receive.denydeletes receive.denydeletecurrent receive.fsckobjects receive.unpacklimit "
    "receive.autogc receive.advertisepushoptions receive.updateserverinfo receive.shallowupdate "
    "uploadpack.allowfilter uploadpack.allow*sha1inwant http.version http.lowspeedlimit "
    "http.lowspeedtime http.maxrequests push.recursesubmodules push.useforceifincludes "
    "push.negotiate merge.log merge.stat merge.autostash merge.renames merge.renormalize "
    "merge.directoryrenames merge.verbosity merge.defaulttoupstream pull.autostash "
    "rebase.stat rebase.abbreviatecommands rebase.missingcommitscheck rebase.forkpoint "
    "rebase.rebasemerges rebase.backend am.threeway am.keepcr apply.whitespace "
    "apply.ignorewhitespace commit.status stash.show* diff.context diff.interhunkcontext "
    "diff.indentheuristic diff.relative diff.submodule diff.ignoresubmodules diff.colormovedws "
    "diff.wserrorhighlight diff.suppressblankempty diff.statgraphwidth diff.dirstat "
    "status.relativepaths status.showstash status.renames status.renamelimit status.aheadbehind "
    "status.submodulesummary log.abbrevcommit log.showroot log.mailmap log.diffmerges "
    "log.excludedecoration blame.date blame.showemail blame.showroot blame.coloring "
    "blame.markignoredlines blame.markunblamablelines grep.linenumber grep.column "
    "grep.patterntype grep.extendedregexp grep.fullname grep.threads format.signoff "
    "format.subjectprefix format.numbered format.coverletter format.thread notes.displayref "
    "notes.rewriteref notes.mergestrategy versionsort.suffix gitflow.branch.* gitflow.prefix.* "
    "lfs.*locksverify lfs.fetchinclude lfs.fetchexclude lfs.concurrenttransfers "
    /* A cherry-pick or a revert that is under way keeps its options in the same form. */
    "options.no-commit options.edit options.signoff options.record-origin options.allow-ff "
    "options.mainline options.allow-empty options.allow-empty-message options.strategy-option "
    "options.keep-redundant-commits options.drop-redundant-commits options.allow-rerere-auto "
    "options.default-msg-cleanup ";

static const char addresses[] = "remote.*.url remote.*.pushurl remote.pushdefault branch.*.remote "
                                "branch.*.pushremote submodule.*.url extensions.partialclone ";

static bool is_listed(const char *list, const char *word)
{
    char pattern[64];

    for (const char *end; (end = strchr(list, ' ')); list = end + 1) {
        *(char *)mempcpy(pattern, list, (size_t)(end - list)) = '\0';
        if (fnmatch(pattern, word, 0) == 0)
            return true;
    }
    return false;
}

/* Any other scheme, and NAME::ADDRESS, makes git run a helper. */
static bool is_plain_address(const char *url)
{
    size_t scheme = strcspn(url, ":/[");

    if (url[0] == '-' || !strncmp(url + scheme, "::", 2))
        return false;
    return strncmp(url + scheme, "://", 3) != 0 ||
           is_listed("https://* http://* ssh://* git://* file://* ", url);
}

bool config_is_strategy(const char *name)
{
    return is_listed("ort recursive resolve octopus ours subtree ", name);
}

/* An index must be read with the hash that it was judged with. */
static bool has_no_index(const struct guard_path *path)
{
    struct guard_path directory;

    path_parent(path, &directory);
    return !path_has(path->root->fd, guard_path_relative(&directory), "index") &&
           !path_has(path->root->fd, guard_path_relative(&directory), "worktrees");
}

static bool is_harmless(const struct setting *setting)
{
    if (is_listed(addresses, setting->key))
        return is_plain_address(setting->value);
    if (is_listed("submodule.*.update ", setting->key))
        return is_listed("checkout rebase merge none ", setting->value);
    if (!strcmp(setting->key, "options.strategy"))
        return config_is_strategy(setting->value);
    if (!strcmp(setting->key, "core.fsmonitor"))
        return !strcmp(setting->value, "false");
    if (!strcmp(setting->key, "receive.denycurrentbranch"))
        return is_listed("ignore warn refuse true false ", setting->value);
    return is_listed(harmless, setting->key);
}

/* Moves on past the next setting that equals `wanted`, if there is one. */
static bool skip_to(struct settings *settings, const struct setting *wanted)
{
    struct setting setting;

    while (settings_next(settings, &setting) > 0)
        if (!strcmp(setting.key, wanted->key) && !strcmp(setting.value, wanted->value))
            return true;
    return false;
}

int config_judge(const struct guard_path *path, struct guard_content before,
                 struct guard_content after)
{
    AUTO_CLOSE_SETTINGS struct settings old, new;
    struct setting setting;
    int result;

    settings_open(&old, before);
    settings_open(&new, after);
    while ((result = settings_next(&new, &setting)) > 0) {
        if (is_harmless(&setting) || !strcmp(setting.key, HOOKS_PATH) ||
            (!strcmp(setting.key, OBJECT_FORMAT) && before.bytes && has_no_index(path)))
            continue;
        if (!skip_to(&old, &setting))
            return guard_refuse(path, "%.200s is not among the settings that a guest may make",
                                setting.key);
    }
    return result < 0 ? guard_refuse(path, "it is not well-formed at byte %zu", new.at) : 0;
}

bool config_waits(struct guard_content before, struct guard_content after)
{
    AUTO_CLOSE_SETTINGS struct settings old, new;
    struct setting setting;

    settings_open(&old, before);
    settings_open(&new, after);
    while (settings_next(&new, &setting) > 0)
        if (!strcmp(setting.key, HOOKS_PATH) && !skip_to(&old, &setting))
            return true;
    return false;
}

void config_drop_worktree(const struct guard_path *path, struct guard_content before,
                          struct guard_content *after)
{
    AUTO_CLOSE_SETTINGS struct settings old, new;
    struct setting setting;

    settings_open(&old, before);
    settings_open(&new, *after);
    while (strstr(path->text, "/modules/") && settings_next(&new, &setting) > 0) {
        if (!strcmp(setting.key, "core.worktree") && !skip_to(&old, &setting)) {
            size_t start =
                setting.start - (setting.start && after->bytes[setting.start - 1] == '\t');

            memmove(after->bytes + start, after->bytes + setting.end, after->size - setting.end);
            after->size -= setting.end - start;
            return;
        }
    }
}

size_t config_hash_size(const struct guard_path *file)
{
    struct guard_content content;
    struct guard_path path;
    struct setting setting;
    size_t size = SHA1_SIZE;

    path_parent(file, &path);

    bool is_worktree = path_has(path.root->fd, guard_path_relative(&path), "commondir");
    if (guard_path_append(&path, is_worktree ? "../../config" : "config") < 0 ||
        path_read(path.root->fd, guard_path_relative(&path), 0, &content) < 0)
        return size;

    AUTO_CLOSE_SETTINGS struct settings settings;
    settings_open(&settings, content);
    while (settings_next(&settings, &setting) > 0)
        if (!strcmp(setting.key, OBJECT_FORMAT))
            size = strcmp(setting.value, "sha256") ? SHA1_SIZE : SHA256_SIZE;
    free(content.bytes);
    return size;
}
