# The package's pytest suite. One of its files calls the C interop through a small library.
TEST_COMMANDS += tests/python/suite.sh
INTEROP_BRIDGE := $(BUILD)/host/lib/libbridge.so
test-programs: $(if $(SUITES)$(PYTHON_OBSTACLE),,$(PYTHON_PACKAGE) $(INTEROP_BRIDGE))
test test-python: export PYTHON := $(PYTHON)
test test-python: export PYTHON_OBSTACLE := $(PYTHON_OBSTACLE)

.PHONY: test-python
test-python: $(if $(PYTHON_OBSTACLE),,$(PYTHON_PACKAGE) $(INTEROP_BRIDGE))
	@BUILD=$(BUILD) NVCC="$(NVCC)" tests/python/suite.sh $(ARGS)

$(BUILD)/host/tests/python/bridge.c.o: EXTRA_FLAGS += -fPIC
$(INTEROP_BRIDGE): $(BUILD)/host/tests/python/bridge.c.o $(STATIC_LIBRARY)
	$(call announce,LINK)
	$(Q)$(LINK_HOST) -shared -Wl,--whole-archive $^ -Wl,--no-whole-archive $(SYSTEM_LIBS) -o $@
