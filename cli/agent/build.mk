$(call objects,cli/agent/texts.c): $(wildcard cli/agent/runners/*.conf cli/agent/*.sh cli/agent/*.md)
