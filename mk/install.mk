PREFIX ?= /usr/local
INSTALL_ROOT = $(DESTDIR)$(abspath $(PREFIX))

.PHONY: install
install: all
	install -d "$(INSTALL_ROOT)/include/devsym" "$(INSTALL_ROOT)/lib/pkgconfig"
	install -m 644 include/devsym/*.h "$(INSTALL_ROOT)/include/devsym"
	install -m 644 $(STATIC_LIBRARY) $(SHARED_LIBRARY) "$(INSTALL_ROOT)/lib"
	ln -sf libdevsym.so.$(VERSION) "$(INSTALL_ROOT)/lib/libdevsym.so.$(VERSION_MAJOR)"
	ln -sf libdevsym.so.$(VERSION) "$(INSTALL_ROOT)/lib/libdevsym.so"
	sed -e 's|@PREFIX@|$(abspath $(PREFIX))|' -e 's|@VERSION@|$(VERSION)|' mk/devsym.pc.in \
	    >"$(INSTALL_ROOT)/lib/pkgconfig/devsym.pc"
