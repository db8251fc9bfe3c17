# The programs that diagnostics.sh runs.
TEST_COMMANDS += tests/diagnostics/diagnostics.sh

$(BUILD)/host/tests/diagnostics/picture.c.o: INCLUDES += -Isamples
$(BUILD)/host/diagnostics/picture: $(BUILD)/host/tests/diagnostics/picture.c.o $(STATIC_LIBRARY)
	$(call announce,LINK)
	$(Q)$(LINK_HOST) $^ $(SYSTEM_LIBS) -o $@

$(BUILD)/host/diagnostics/profiler.so: tests/diagnostics/profiler.c
	$(call announce,CC)
	$(Q)$(COMPILE_C) $(NVTX_FLAGS) -fPIC -shared $< -o $@

ifeq ($(SUITES),)
test-programs: $(BUILD)/host/diagnostics/picture $(BUILD)/host/diagnostics/profiler.so
endif
