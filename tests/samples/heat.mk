# The heat suite links the sample's kernels.
ifneq ($(filter tests/samples/test_heat.c,$(TEST_SOURCES)),)
TEST_SOURCES += $(addprefix samples/heat/,field.c kernels.cu model.c)
$(BUILD)/host/tests/samples/test_heat.c.o $(BUILD)/cuda/tests/samples/test_heat.c.o: INCLUDES += -Isamples
endif
