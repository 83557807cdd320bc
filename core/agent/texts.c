#include "core/agent/texts.h"

#include "base/embed.h"

EMBED(text_claude, "core/agent/runners/claude.conf");
EMBED(text_codex, "core/agent/runners/codex.conf");
EMBED(text_gemini, "core/agent/runners/gemini.conf");
EMBED(text_opencode, "core/agent/runners/opencode.conf");
EMBED(text_pi, "core/agent/runners/pi.conf");
EMBED(text_shell, "core/agent/runners/shell.conf");
EMBED(text_install, "core/agent/install.sh");
EMBED(text_start, "core/agent/start.sh");
EMBED(text_note, "core/agent/note.md");
