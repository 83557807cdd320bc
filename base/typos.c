#include "base/typos.h"

#include <ctype.h>

#define WORD_MAX 64      /* of a sandbox's name, the longest word that is guessed at */
#define SHORT_WORD_MAX 5 /* two slips would make it into almost any other */

static bool is_same_letter(char one, char other)
{
    return tolower((unsigned char)one) == tolower((unsigned char)other);
}

/* A slip is a letter added, dropped or replaced, or two neighbours swapped. */
static size_t count_slips(const char *one, const char *other)
{
    size_t rows = strlen(one), columns = strlen(other);
    uint8_t slips[WORD_MAX + 1][WORD_MAX + 1];

    if (rows > WORD_MAX || columns > WORD_MAX)
        return SIZE_MAX;
    for (size_t i = 0; i <= rows; i++) {
        for (size_t j = 0; j <= columns; j++) {
            if (!i || !j) {
                slips[i][j] = (uint8_t)(i + j);
                continue;
            }

            int least = slips[i - 1][j - 1] + !is_same_letter(one[i - 1], other[j - 1]);
            least = MIN(least, MIN(slips[i - 1][j], slips[i][j - 1]) + 1);
            if (i > 1 && j > 1 && is_same_letter(one[i - 1], other[j - 2]) &&
                is_same_letter(one[i - 2], other[j - 1]))
                least = MIN(least, slips[i - 2][j - 2] + 1);
            slips[i][j] = (uint8_t)least;
        }
    }
    return slips[rows][columns];
}

const char *typos_guess(const char *typed, struct texts words)
{
    size_t allowed = strlen(typed) <= SHORT_WORD_MAX ? 1 : 2, fewest = allowed + 1;
    const char *guess = NULL;

    FOR_EACH (word, words) {
        size_t slips = count_slips(typed, word);

        if (slips < fewest) {
            fewest = slips;
            guess = word;
        }
    }
    return guess;
}
