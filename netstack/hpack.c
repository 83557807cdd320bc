#include "netstack/hpack.h"

#include <string.h>

#include "netstack/name.h"

/* Section 6: the first byte of a representation, and how many of its bits begin a number. */
#define INDEXED 0x80
#define INDEXED_BITS 7
#define ADDED 0x40
#define ADDED_BITS 6
#define TABLE_SIZE 0x20
#define TABLE_SIZE_BITS 5
#define NOT_ADDED_BITS 4
#define HUFFMAN 0x80 /* of a string, 5.2 */
#define STRING_BITS 7

/* Appendix A. */
#define STATIC_AUTHORITY 1
#define STATIC_PATH_ROOT 4
#define STATIC_PATH_INDEX 5
#define STATIC_HOST 38
#define STATIC_COUNT 61

#define NUMBER_SHIFT_MAX 21
#define TEXT_MAX (NET_NAME_SIZE + sizeof(":65535"))

enum field {
    FIELD_OTHER,
    FIELD_HOST, /* :authority or host */
    FIELD_PATH,
};

struct input {
    const uint8_t *at, *end;
};

/* The beginning of a string, with a NUL after it. */
struct text {
    char bytes[TEXT_MAX + 1];
    size_t length;
    bool is_whole;
};

/*
 * Appendix B's code is canonical, so the symbols of each length, in order, are all that it takes.
 * These are the lengths from 5 to 8 bits, which cover every character of a host or a field's name.
 */
static const char *const huffman_symbols[] = {
    "012aceiost",
    " %-./3456789=A_bdfghlmnpru",
    ":BCDEFGHIJKLMNOPQRSTUVWYjkqvwxyz",
    "&*,;XZ",
};
#define HUFFMAN_BITS_MIN 5

/* 5.1. The input is not empty. */
static bool take_number(struct input *input, unsigned bits, size_t *number)
{
    size_t full = BIT(bits) - 1;

    *number = *input->at++ & full;
    if (*number < full)
        return true;
    for (unsigned shift = 0; input->at < input->end && shift <= NUMBER_SHIFT_MAX; shift += 7) {
        *number += (size_t)(*input->at & 0x7f) << shift;
        if (!(*input->at++ & 0x80))
            return true;
    }
    return false;
}

/* The symbol of that code, or NUL. */
static char huffman_symbol(unsigned code, unsigned bits)
{
    unsigned first = 0;

    for (unsigned i = 0; i < ARRAY_SIZE(huffman_symbols); i++) {
        unsigned count = (unsigned)strlen(huffman_symbols[i]);

        if (bits == HUFFMAN_BITS_MIN + i && code - first < count)
            return huffman_symbols[i][code - first];
        first = (first + count) << 1;
    }
    return '\0';
}

/* It stops at a symbol with a longer code. What is left at the end must be padding, all ones. */
static void decode_huffman(struct text *text, const uint8_t *bytes, size_t size)
{
    unsigned code = 0, bits = 0;

    for (size_t i = 0; i < 8 * size; i++) {
        code = code << 1 | (bytes[i / 8] >> (7 - i % 8) & 1);

        char symbol = huffman_symbol(code, ++bits);
        if (symbol ? text->length == TEXT_MAX : bits == 8)
            return;
        if (symbol) {
            text->bytes[text->length++] = symbol;
            code = bits = 0;
        }
    }
    text->is_whole = code == BIT(bits) - 1;
}

/* With no `text`, it is skipped. */
static bool take_string(struct input *input, struct text *text)
{
    bool is_coded = input->at < input->end && *input->at & HUFFMAN;
    size_t size;

    if (input->at == input->end || !take_number(input, STRING_BITS, &size) ||
        size > (size_t)(input->end - input->at))
        return false;
    if (text && is_coded) {
        decode_huffman(text, input->at, size);
    } else if (text) {
        text->length = MIN(size, TEXT_MAX);
        text->is_whole = text->length == size;
        memcpy(text->bytes, input->at, text->length);
    }
    input->at += size;
    return true;
}

static bool take_name(struct input *input, struct hpack_entry *entry)
{
    struct text name = {0};

    if (!take_string(input, &name) || !name.is_whole ||
        strspn(name.bytes, ":abcdefghijklmnopqrstuvwxyz0123456789-_.") != name.length)
        return false;
    if (!strcmp(name.bytes, ":authority") || !strcmp(name.bytes, "host"))
        entry->field = FIELD_HOST;
    else
        entry->field = strcmp(name.bytes, ":path") == 0 ? FIELD_PATH : FIELD_OTHER;
    return true;
}

static bool note_host(struct hpack *table, const struct text *value, struct hpack_entry *entry)
{
    char name[NET_NAME_SIZE];

    if (!value->is_whole || !name_of_authority(name, value->bytes, value->length))
        return false;
    for (entry->host = 0; entry->host < table->host_count; entry->host++)
        if (!strcmp(table->hosts[entry->host], name))
            return true;
    if (table->host_count == HPACK_HOSTS_MAX)
        return false;
    memcpy(table->hosts[table->host_count++], name, strlen(name) + 1);
    return true;
}

static bool take_value(struct hpack *table, struct input *input, struct hpack_entry *entry)
{
    if (entry->field == FIELD_OTHER)
        return take_string(input, NULL);

    struct text value = {0};
    if (!take_string(input, &value))
        return false;
    /* A whole URL as the path would name a host of its own. */
    if (entry->field == FIELD_PATH)
        return value.bytes[0] == '/' ||
               (value.is_whole && value.length == 1 && *value.bytes == '*');
    return note_host(table, &value, entry);
}

/* 2.3.3. The static table's hosts are empty, which gives them a place that no host has. */
static bool look_up(const struct hpack *table, size_t index, struct hpack_entry *entry)
{
    if (index > STATIC_COUNT) {
        size_t age = index - STATIC_COUNT;

        *entry = table->entries[(table->entries_added - age) % HPACK_ENTRIES_MAX];
        return age <= MIN(table->entries_added, HPACK_ENTRIES_MAX);
    }
    *entry = (struct hpack_entry){FIELD_OTHER, HPACK_HOSTS_MAX};
    if (index == STATIC_AUTHORITY || index == STATIC_HOST)
        entry->field = FIELD_HOST;
    if (index == STATIC_PATH_ROOT || index == STATIC_PATH_INDEX)
        entry->field = FIELD_PATH;
    return index > 0;
}

/* One representation. The input is not empty. */
static bool take_field(struct hpack *table, struct input *input, struct hpack_entry *entry)
{
    uint8_t first = *input->at;
    bool is_added = first & ADDED;
    size_t index;

    *entry = (struct hpack_entry){0};
    if (first & INDEXED)
        return take_number(input, INDEXED_BITS, &index) && look_up(table, index, entry);
    if (!is_added && first & TABLE_SIZE)
        return take_number(input, TABLE_SIZE_BITS, &index);
    if (!take_number(input, is_added ? ADDED_BITS : NOT_ADDED_BITS, &index) ||
        !(index ? look_up(table, index, entry) : take_name(input, entry)) ||
        !take_value(table, input, entry))
        return false;
    if (is_added)
        table->entries[table->entries_added++ % HPACK_ENTRIES_MAX] = *entry;
    return true;
}

bool hpack_read_host(struct hpack *table, const uint8_t *block, size_t size, const char **host)
{
    struct input input = {block, block + size};
    struct hpack_entry entry;

    *host = NULL;
    while (input.at < input.end) {
        if (!take_field(table, &input, &entry))
            return false;
        if (entry.field != FIELD_HOST)
            continue;
        if (entry.host >= table->host_count || (*host && *host != table->hosts[entry.host]))
            return false;
        *host = table->hosts[entry.host];
    }
    return true;
}
