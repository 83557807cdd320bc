$(call objects,core/agent/texts.c): $(wildcard core/agent/runners/*.conf core/agent/*.sh core/agent/*.md)

$(call unit_test,npm,$(addprefix core/agent/,npm.c providers.c) $(SPEC),jansson)
