#include "image/xattrs.h"

#include <archive.h>
#include <ext2fs/ext2fs.h>
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <linux/xattr.h>
#include <string.h>
#include <sys/stat.h>

#include "image/blocks.h"

/* A block holds a header, the entries, a word of zeros, and the values. */
#define ROOM (BLOCKS_SIZE - sizeof(struct ext2_ext_attr_header) - sizeof(uint32_t))

struct acl {
    struct posix_acl_xattr_header header;
    struct posix_acl_xattr_entry entries[ROOM / sizeof(struct posix_acl_xattr_entry)];
};

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* Not macOS's own, which Linux cannot name, nor overlayfs's, which would steer the guest's root. */
static bool is_usable(const char *name)
{
    return starts_with(name, XATTR_USER_PREFIX) || starts_with(name, XATTR_SECURITY_PREFIX) ||
           (starts_with(name, XATTR_TRUSTED_PREFIX) && !starts_with(name, XATTRS_OVERLAY_PREFIX)) ||
           strcmp(name, XATTR_NAME_POSIX_ACL_ACCESS) == 0 ||
           strcmp(name, XATTR_NAME_POSIX_ACL_DEFAULT) == 0;
}

static int add(struct tree_node *node, const char *name, const void *value, size_t size,
               struct error *err)
{
    size_t needed = EXT2_EXT_ATTR_LEN(strlen(name)) + EXT2_EXT_ATTR_SIZE(size);

    for (const struct tree_xattr *xattr = node->xattrs; xattr; xattr = xattr->next) {
        if (strcmp(xattr->name, name) == 0) /* libarchive writes each in two notations */
            return 0;
        needed += EXT2_EXT_ATTR_LEN(strlen(xattr->name)) + EXT2_EXT_ATTR_SIZE(xattr->size);
    }
    if (needed > ROOM || strlen(name) > XATTR_NAME_MAX)
        return error_set(err, "its extended attributes pass ext4's limit of %u bytes", BLOCKS_SIZE);
    tree_node_add_xattr(node, name, size ? value : "", size);
    return 0;
}

static uint16_t acl_tag(int tag)
{
    switch (tag) {
    case ARCHIVE_ENTRY_ACL_USER_OBJ:
        return ACL_USER_OBJ;
    case ARCHIVE_ENTRY_ACL_USER:
        return ACL_USER;
    case ARCHIVE_ENTRY_ACL_GROUP_OBJ:
        return ACL_GROUP_OBJ;
    case ARCHIVE_ENTRY_ACL_GROUP:
        return ACL_GROUP;
    case ARCHIVE_ENTRY_ACL_MASK:
        return ACL_MASK;
    default:
        return ACL_OTHER;
    }
}

static int compare_acl_entries(const void *left, const void *right)
{
    const struct posix_acl_xattr_entry *a = left, *b = right;

    return a->e_tag - b->e_tag ?: (a->e_id > b->e_id) - (a->e_id < b->e_id);
}

/* Converts a list that `tar --acls` wrote as text. */
static int add_acl(struct archive_entry *entry, int type, const char *name, struct tree_node *node,
                   struct error *err)
{
    struct acl acl;
    size_t count = 0;
    int entry_type, permissions, tag, id;
    const char *who;

    if (archive_entry_acl_reset(entry, type) == 0)
        return 0;
    while (count < ARRAY_SIZE(acl.entries) &&
           archive_entry_acl_next(entry, type, &entry_type, &permissions, &tag, &id, &who) ==
               ARCHIVE_OK) {
        if ((tag == ARCHIVE_ENTRY_ACL_USER || tag == ARCHIVE_ENTRY_ACL_GROUP) && id < 0)
            continue; /* only a name, which meant someone on the machine that made the archive */
        if (tag == ARCHIVE_ENTRY_ACL_MASK && type == ARCHIVE_ENTRY_ACL_TYPE_ACCESS)
            node->mode = (uint16_t)((node->mode & ~S_IRWXG) | (permissions & S_IRWXO) << 3);
        acl.entries[count++] =
            (struct posix_acl_xattr_entry){acl_tag(tag), permissions & S_IRWXO, (uint32_t)id};
    }
    acl.header.a_version = POSIX_ACL_XATTR_VERSION;
    qsort(acl.entries, count, sizeof(acl.entries[0]), compare_acl_entries);
    return add(node, name, &acl, sizeof(acl.header) + count * sizeof(acl.entries[0]), err);
}

int xattrs_copy(struct archive_entry *entry, struct tree_node *node, struct error *err)
{
    const char *name;
    const void *value;
    size_t size;

    archive_entry_xattr_reset(entry);
    while (archive_entry_xattr_next(entry, &name, &value, &size) == ARCHIVE_OK)
        if (is_usable(name) && add(node, name, value, size, err) < 0)
            return -1;
    if (add_acl(entry, ARCHIVE_ENTRY_ACL_TYPE_ACCESS, XATTR_NAME_POSIX_ACL_ACCESS, node, err) < 0)
        return -1;
    return add_acl(entry, ARCHIVE_ENTRY_ACL_TYPE_DEFAULT, XATTR_NAME_POSIX_ACL_DEFAULT, node, err);
}
