# What the library has too. The rest reads config files, or is for a user at a terminal.
CORE_FOR_PROGRAMS := $(filter-out $(addprefix core/,config.c plan.c project.c ssh.c trust.c work/work.c work/pr.c), \
	$(wildcard core/*.c core/dockerfile/*.c core/history/*.c core/review/*.c core/work/*.c)) $(wildcard guard/*.c proto/tar_*.c) $(addprefix image/,helper.c layout.c reference.c) $(HISTORY) $(WIRE)
CORE := $(sort $(CORE_FOR_PROGRAMS) $(wildcard core/*.c core/*/*.c)) proto/jwt.c image/store.c

$(call objects,core/script.c) $(B)/obj/library/core/script.o: core/script.sh
$(call objects,core/ssh.c): core/ssh.sh
$(call objects,core/dockerfile/build.c) $(B)/obj/library/core/dockerfile/build.o: core/dockerfile/build.sh

$(call unit_test,dockerfile,core/dockerfile/inputs.c spec/hides.c,jansson)
