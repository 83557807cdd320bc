/*
 * agentvm-image: all work on images that needs heavy libraries. It is started by the supervisor,
 * by `agentvm-kvm image` and by the build, which have checked its arguments.
 */
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>

#include "base/log.h"
#include "image/import.h"
#include "image/progress.h"
#include "image/template.h"

#define STATUS_FAILED 125

static int fetch(char **args, struct error *err)
{
    AUTO_FREE char *entry = store_entry(args[0], err);
    json_auto_t *record = json_object();
    struct shelf shelf;

    if (!entry)
        return -1;
    if (args[1])
        progress_silence();
    int result = shelf_open(&shelf, NULL, err) ?: import_path(&shelf, args[0], record, err);
    const char *digest = json_string_value(json_object_get(record, "digest"));
    result = result ?: shelf_link(&shelf, entry, digest, err);
    shelf_close(&shelf);
    return result ?: puts(digest) < 0;
}

static int make_base(char **args, struct error *err)
{
    json_auto_t *record = json_loads(args[2], 0, NULL);
    struct shelf shelf;
    int result = shelf_open(&shelf, args[0], err) ?: import_path(&shelf, args[1], record, err);

    shelf_close(&shelf);
    return result ?: puts(json_string_value(json_object_get(record, "digest"))) < 0;
}

static int make_template(char **args, struct error *err)
{
    return template_make(args[0], args[1], err);
}

int main(int argc, char **argv)
{
    struct error err;

    if (argc < 3)
        return STATUS_FAILED;
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    int result = !strcmp(argv[1], "fetch")       ? fetch(argv + 2, &err)
                 : !strcmp(argv[1], "make-base") ? make_base(argv + 2, &err)
                                                 : make_template(argv + 2, &err);
    progress_clear();
    if (result < 0)
        puts(err.text);
    return result ? STATUS_FAILED : 0;
}
