ifneq ($(filter tests/test_heat.c,$(TEST_SOURCES)),)
TEST_SOURCES += $(addprefix samples/heat/,field.c kernels.cu model.c)
$(BUILD)/host/tests/test_heat.c.o $(BUILD)/cuda/tests/test_heat.c.o: INCLUDES += -Isamples
endif
