/*
 * Reads git's configuration files. The guest writes them, so where this reader and git's could
 * disagree about what is a key, this one fails.
 */
#include <ctype.h>

#include "guard/private.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

void settings_open(struct settings *settings, struct guard_content text)
{
    const size_t mark = strlen(BYTE_ORDER_MARK);

    *settings = (struct settings){.text = text, .value = must_alloc(text.size + 1)};
    if (text.size >= mark && !memcmp(text.bytes, BYTE_ORDER_MARK, mark))
        settings->at = mark;
}

void settings_close(struct settings *settings)
{
    free(settings->value);
}

static bool at_end(const struct settings *settings)
{
    return settings->at == settings->text.size;
}

/* The end of the text reads as the end of a line, and so does CR LF. */
static int take(struct settings *settings)
{
    if (at_end(settings))
        return '\n';

    unsigned char byte = (unsigned char)settings->text.bytes[settings->at++];
    if (byte == '\r' && !at_end(settings) && settings->text.bytes[settings->at] == '\n')
        return settings->text.bytes[settings->at++];
    return byte;
}

static bool is_blank(int byte)
{
    return byte == ' ' || byte == '\t';
}

static bool is_key_byte(int byte)
{
    return isascii(byte) && (isalnum(byte) || byte == '-');
}

static void skip_line(struct settings *settings)
{
    while (take(settings) != '\n')
        continue;
}

static bool add_to_key(struct settings *settings, size_t *length, int byte)
{
    if (!byte || byte == '\n' || *length + 1 == sizeof(settings->key))
        return false;
    settings->key[(*length)++] = (char)byte;
    settings->key[*length] = '\0';
    return true;
}

static bool read_section(struct settings *settings)
{
    size_t *length = &settings->section_length;
    int byte;

    *length = 0;
    while (is_key_byte(byte = take(settings)) || byte == '.')
        if (!add_to_key(settings, length, tolower(byte)))
            return false;
    if (!*length || !add_to_key(settings, length, '.'))
        return false;
    if (!is_blank(byte))
        return byte == ']';
    while (is_blank(byte))
        byte = take(settings);
    if (byte != '"')
        return false;
    while ((byte = take(settings)) != '"')
        if (!add_to_key(settings, length, byte == '\\' ? take(settings) : byte))
            return false;
    return take(settings) == ']' && add_to_key(settings, length, '.');
}

static int unescape(int byte)
{
    static const char from[] = "ntb\\\"", to[] = "\n\t\b\\\"";
    const char *found = strchr(from, byte);

    return found ? to[found - from] : 0;
}

static bool read_value(struct settings *settings)
{
    size_t length = 0, kept = 0; /* the second leaves out white space at the end */
    bool quoted = false;

    for (int byte; (byte = take(settings)) != '\n';) {
        if (!quoted && (byte == '#' || byte == ';')) {
            skip_line(settings);
            break;
        }
        if (!quoted && (is_blank(byte) || byte == '\r')) {
            if (length)
                settings->value[length++] = ' ';
            continue;
        }
        kept = length;
        if (byte == '"') {
            quoted = !quoted;
            continue;
        }
        if (byte == '\\' && (byte = take(settings)) != '\n' && !(byte = unescape(byte)))
            return false;
        if (!byte)
            return false;
        if (byte != '\n' || settings->text.bytes[settings->at - 1] == 'n')
            settings->value[length++] = (char)byte;
        kept = length;
    }
    settings->value[kept] = '\0';
    return !quoted;
}

static bool read_setting(struct settings *settings, int byte)
{
    size_t length = settings->section_length;

    if (!is_key_byte(byte) || !isalpha(byte))
        return false;
    for (; is_key_byte(byte); byte = take(settings))
        if (!add_to_key(settings, &length, tolower(byte)))
            return false;
    while (is_blank(byte))
        byte = take(settings);
    settings->value[0] = '\0';
    return byte == '\n' || (byte == '=' && read_value(settings));
}

int settings_next(struct settings *settings, struct setting *setting)
{
    while (!at_end(settings)) {
        size_t start = settings->at;
        int byte = take(settings);

        if (byte == '#' || byte == ';') {
            skip_line(settings);
        } else if (byte == '[') {
            if (!read_section(settings))
                return -EINVAL;
        } else if (!is_blank(byte) && byte != '\n' && byte != '\r') {
            if (!read_setting(settings, byte))
                return -EINVAL;
            *setting = (struct setting){settings->key, settings->value, start, settings->at};
            return 1;
        }
    }
    return 0;
}
