# fake_driver runs the CUDA back end on a stand-in for the driver, so it needs no GPU.
FAKE_DRIVER := $(BUILD)/host/tests/platform/libcuda.so.1
FAKE_DRIVER_OBJECTS := $(call objects_for,host,tests/platform/fake_driver_cases.c tests/support/harness.c tests/support/runner.c)

TEST_COMMANDS += $(BUILD)/host/fake_driver tests/platform/platform.sh
test-programs: $(if $(SUITES),,$(GPU_PROBE) $(if $(NVCC),$(BUILD)/cuda/after_fault))

$(FAKE_DRIVER_OBJECTS): INCLUDES += -Itests $(LIBRARY_INCLUDES)
$(FAKE_DRIVER_OBJECTS): | test-deps

$(FAKE_DRIVER): tests/platform/fake_driver.c | library-deps
	$(call announce,CC)
	$(Q)$(COMPILE_C) -Itests $(LIBRARY_INCLUDES) -fPIC -shared -Wl,-soname,$(@F) $< -o $@

$(BUILD)/host/fake_driver: $(FAKE_DRIVER_OBJECTS) $(STATIC_LIBRARY) $(FAKE_DRIVER)
	$(call announce,LINK)
	$(Q)$(LINK_HOST) $^ -Wl,--disable-new-dtags,-rpath,'$$ORIGIN/tests/platform' $(CHECK_LIBS) $(SYSTEM_LIBS) -o $@

$(BUILD)/cuda/after_fault: $(BUILD)/cuda/tests/platform/after_fault_gpu.cu.o $(STATIC_LIBRARY)
	$(call announce,LINK)
	$(Q)$(LINK_CUDA) $^ $(SYSTEM_LIBS) -o $@
