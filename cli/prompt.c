#include "cli/prompt.h"

#include <ctype.h>
#include <termios.h>
#include <unistd.h>

#include "base/pool.h"
#include "base/text.h"

int prompt_for_letter(const char *question)
{
    char answer[64] = "";

    tcflush(STDIN_FILENO, TCIFLUSH); /* what was typed ahead is no answer */
    fprintf(stderr, "%s ", question);
    if (read(STDIN_FILENO, answer, sizeof(answer) - 1) <= 0) {
        fputc('\n', stderr);
        return EOF;
    }

    const char *word = text_trim(answer);
    bool is_spelt_out = !strcasecmp(word, "yes") || !strcasecmp(word, "no");
    return strlen(word) <= 1 || is_spelt_out ? tolower((unsigned char)*word) : '?';
}

bool prompt_confirm(const char *question)
{
    AUTO_FREE char *line = must_format("%s [y/N]", question);

    return prompt_for_letter(line) == 'y';
}
