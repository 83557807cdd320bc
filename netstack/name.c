#include "netstack/name.h"

static bool is_label_byte(char c)
{
    return (c >= 'a' && c <= 'z') || (c >= '0' && c <= '9') || c == '-' || c == '_';
}

static bool copy_labels(char *name, const char *text, size_t length)
{
    size_t label = 0;

    for (size_t i = 0; i < length; i++) {
        name[i] = (char)(text[i] >= 'A' && text[i] <= 'Z' ? text[i] - 'A' + 'a' : text[i]);
        if (name[i] == '.' && label > 0)
            label = 0;
        else if (!is_label_byte(name[i]) || ++label > NAME_LABEL_MAX)
            return false;
    }
    return label > 0;
}

bool name_normalize(char name[NET_NAME_SIZE], const void *text, size_t length)
{
    if (length > 0 && ((const char *)text)[length - 1] == '.')
        length--;

    bool valid = length <= NAME_LENGTH_MAX && copy_labels(name, text, length);

    name[valid ? length : 0] = '\0';
    return valid;
}

bool name_of_authority(char name[NET_NAME_SIZE], const char *text, size_t length)
{
    size_t end = length;

    while (end && text[end - 1] >= '0' && text[end - 1] <= '9')
        end--;
    return name_normalize(name, text, end && text[end - 1] == ':' ? end - 1 : length);
}
