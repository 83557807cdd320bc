/*
 * Judges git's index (gitformat-index(5)). Git checks a path when it enters the index and not when
 * it is read back, so an entry named .git/hooks/post-checkout would be checked out, and then run.
 */
#include <arpa/inet.h>

#include "guard/private.h"

#define HEADER_SIZE 12
#define STAT_SIZE 40
#define MODE_AT 24
#define EXTENSION_HEADER_SIZE 8
#define NAME_LENGTH_MASK 0xfff
#define FLAG_EXTENDED 0x4000

struct reader {
    const unsigned char *at, *end;
    uint32_t version;
    size_t hash_size;
    uint32_t left;              /* entries */
    const unsigned char *entry; /* the last that was read */
    size_t entry_size;          /* up to its name */
    char name[PATH_MAX];
    size_t name_length;
};

static uint32_t number_at(const unsigned char *bytes)
{
    uint32_t number;

    memcpy(&number, bytes, sizeof(number));
    return ntohl(number);
}

static bool skip(struct reader *reader, size_t size)
{
    if (size > (size_t)(reader->end - reader->at))
        return false;
    reader->at += size;
    return true;
}

/* Version 4 stores how much to cut off the name before, and then what to add. */
static bool cut_name(struct reader *reader)
{
    size_t cut = 0;

    while (skip(reader, 1) && cut <= reader->name_length) {
        cut += reader->at[-1] & 0x7f;
        if (!(reader->at[-1] & 0x80)) {
            reader->name_length -= cut;
            return reader->name_length < sizeof(reader->name);
        }
        cut = (cut + 1) << 7;
    }
    return false;
}

static bool read_entry(struct reader *reader)
{
    const unsigned char *start = reader->at;

    if (!skip(reader, STAT_SIZE + reader->hash_size + 2))
        return false;

    unsigned flags = (unsigned)reader->at[-2] << 8 | reader->at[-1];
    if (reader->version < 4)
        reader->name_length = 0;
    if (flags & FLAG_EXTENDED && !skip(reader, 2))
        return false;
    reader->entry = start;
    reader->entry_size = (size_t)(reader->at - start);
    if (reader->version == 4 && !cut_name(reader))
        return false;

    size_t added = strnlen((const char *)reader->at, (size_t)(reader->end - reader->at));
    if (reader->name_length + added >= sizeof(reader->name))
        return false;
    memcpy(reader->name + reader->name_length, reader->at, added);
    reader->name_length += added;
    reader->name[reader->name_length] = '\0';
    if (MIN(reader->name_length, NAME_LENGTH_MASK) != (flags & NAME_LENGTH_MASK) ||
        !skip(reader, added + 1))
        return false;
    return reader->version == 4 || skip(reader, (size_t)(start - reader->at) % 8);
}

static bool stays_in_worktree(const char *name)
{
    if (*name == '/')
        return false;
    for (size_t length; *name; name += length + (name[length] == '/')) {
        length = strcspn(name, "/");
        if ((length == 2 && !memcmp(name, "..", 2)) ||
            (length == 4 && !strncasecmp(name, ".git", 4)))
            return false;
    }
    return true;
}

/* With a table of offsets, git would read entries from elsewhere than where they were judged. */
static bool read_extensions(struct reader *reader)
{
    while (reader->at < reader->end) {
        const unsigned char *header = reader->at;

        if (!skip(reader, EXTENSION_HEADER_SIZE) || !memcmp(header, "IEOT", 4) ||
            !skip(reader, number_at(header + 4)))
            return false;
    }
    return true;
}

static bool read_header(struct reader *reader, struct guard_content index)
{
    const unsigned char *bytes = (const unsigned char *)index.bytes;

    if (index.size < HEADER_SIZE + reader->hash_size || memcmp(bytes, "DIRC", 4) != 0)
        return false;
    reader->at = bytes + HEADER_SIZE;
    reader->end = bytes + index.size - reader->hash_size;
    reader->version = number_at(bytes + 4);
    reader->left = number_at(bytes + 8);
    return reader->version >= 2 && reader->version <= 4;
}

int index_judge(const struct guard_path *path, struct guard_content index)
{
    struct reader reader = {.hash_size = config_hash_size(path)};
    bool whole = read_header(&reader, index);

    for (; whole && reader.left; reader.left--)
        if ((whole = read_entry(&reader)) && !stays_in_worktree(reader.name))
            return guard_refuse(path, "a checkout would write %.200s", reader.name);
    if (!whole || !read_extensions(&reader))
        return guard_refuse(path, "it is not a whole index, or has a table of offsets");
    return 0;
}

static bool entries_agree(const struct reader *one, const struct reader *other)
{
    return one->entry_size == other->entry_size && strcmp(one->name, other->name) == 0 &&
           number_at(one->entry + MODE_AT) == number_at(other->entry + MODE_AT) &&
           memcmp(one->entry + STAT_SIZE, other->entry + STAT_SIZE, one->entry_size - STAT_SIZE) ==
               0;
}

bool guard_indexes_agree(const struct guard_path *path, struct guard_content one,
                         struct guard_content other)
{
    struct reader left = {.hash_size = config_hash_size(path)}, right = left;
    bool agree = read_header(&left, one) && read_header(&right, other) && left.left == right.left;

    for (; agree && left.left; left.left--)
        agree = read_entry(&left) && read_entry(&right) && entries_agree(&left, &right);
    return agree;
}

static void note_directories(struct pool *pool, struct map *found, char *path, const char *name)
{
    size_t length = strlen(name);

    for (char *at = path; (at = strstr(at, name)); at++) {
        if ((at != path && at[-1] != '/') || at[length] != '/')
            continue;
        at[length] = '\0';
        if (!map_get(found, path))
            map_put(pool, found, pool_format(pool, "%s", path), pool);
        at[length] = '/';
    }
}

/* Read with the wrong size of hash, an index breaks off at once. */
struct map index_find_directories(struct pool *pool, struct guard_content index, const char *name)
{
    static const size_t hash_sizes[] = {SHA1_SIZE, SHA256_SIZE};
    struct map found = {0};

    for (size_t i = 0; i < ARRAY_SIZE(hash_sizes); i++) {
        struct reader reader = {.hash_size = hash_sizes[i]};
        bool whole = read_header(&reader, index);

        for (; whole && reader.left; reader.left--)
            if ((whole = read_entry(&reader)))
                note_directories(pool, &found, reader.name, name);
        if (whole)
            break;
    }
    return found;
}
