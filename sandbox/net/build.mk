NET_RULES := netstack/rules.c netstack/rules_text.c

$(call unit_test,rules,$(NET_RULES))
