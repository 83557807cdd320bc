# libagentvm. The command line links the same core; the library compiles them again, so that
# running out of memory unwinds (sdk/library/), and hides every symbol that is not in agentvm.h.
LIBRARY_SOURCES := $(wildcard sdk/*/*.c) $(CORE_FOR_PROGRAMS) \
	$(addprefix base/,buffer.c error.c fd.c file.c git.c hash_table.c limits.c paths.c pool.c program.c spawn.c text.c typos.c util.c)
LIBRARY_OBJECTS := $(patsubst %.c,$(B)/obj/library/%.o,$(LIBRARY_SOURCES))
SONAME := libagentvm.so.0
LIBDIR = $(DESTDIR)$(PREFIX)/lib

.PHONY: library install-library uninstall-library
programs: library
library: $(B)/libagentvm.so $(B)/libagentvm.a

$(B)/obj/library/%.o: %.c Makefile
	@mkdir -p $(@D)
	$(call say,CC)$(CC) $(CPPFLAGS) -include sdk/library/checked_json.h $(ALL_CFLAGS) -fexceptions \
		-MMD -MP -c -o $@ $<
-include $(LIBRARY_OBJECTS:.o=.d)

# In the release, jansson lies beside it.
$(B)/$(SONAME): $(LIBRARY_OBJECTS) sdk/library/symbols.map
	$(call say,LINK)setup/link $(CC) $(ALL_LDFLAGS) -shared -o $@ $(LIBRARY_OBJECTS) -- jansson \
		-Wl,-soname,$(SONAME),--version-script,sdk/library/symbols.map,--no-undefined-version,-z,defs \
		-Wl,-rpath,'$$ORIGIN'

$(B)/libagentvm.so: $(B)/$(SONAME)
	$(call say,LN)ln -sf $(SONAME) $@

$(B)/libagentvm.a: $(LIBRARY_OBJECTS)
	$(call say,AR)$(CC) -r -Wl,--force-group-allocation -o $(B)/obj/library/agentvm.o $^
	@objcopy --localize-hidden $(B)/obj/library/agentvm.o
	@$(AR) rcs $@ $(B)/obj/library/agentvm.o

install: install-library
install-library: library
	install -D -m644 -t "$(DESTDIR)$(PREFIX)/include" sdk/agentvm.h
	install -D -m644 -t "$(LIBDIR)" $(B)/$(SONAME) $(B)/libagentvm.a
	ln -sf $(SONAME) "$(LIBDIR)/libagentvm.so"
	sed 's|@PREFIX@|$(PREFIX)|; s|@VERSION@|$(VERSION)|' sdk/library/agentvm.pc.in | \
		install -D -m644 /dev/stdin "$(LIBDIR)/pkgconfig/agentvm.pc"
	if [ -z "$(DESTDIR)" ] && [ -w /etc/ld.so.cache ]; then /sbin/ldconfig; fi

uninstall: uninstall-library
uninstall-library:
	rm -f "$(DESTDIR)$(PREFIX)/include/agentvm.h" "$(LIBDIR)/pkgconfig/agentvm.pc" \
		"$(LIBDIR)/$(SONAME)" "$(LIBDIR)/libagentvm.so" "$(LIBDIR)/libagentvm.a"
