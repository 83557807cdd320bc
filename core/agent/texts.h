/* The files of this folder that are not C, as strings. */
#pragma once

extern const char text_claude[], text_codex[], text_gemini[], text_opencode[], text_pi[],
    text_shell[];
extern const char text_install[], text_start[], text_note[];
