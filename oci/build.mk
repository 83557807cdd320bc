$(call program,programs,agentvm-oci,$(filter-out oci/stub.c,$(wildcard oci/*.c)) $(CORE_FOR_PROGRAMS),$(STATIC) jansson libcap libseccomp)

# It runs in a root that the guest writes, so here a static link is a must, and no wish.
programs: $(B)/agentvm-oci-stub
PROGRAM_FILES += $(B)/agentvm-oci-stub
$(B)/agentvm-oci-stub: oci/stub.c oci/stub.h
	$(call say,LINK)$(CC) $(CPPFLAGS) -std=gnu11 $(WARNINGS) -O2 -static -s -o $@ $<
