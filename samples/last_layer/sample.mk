# A shared library, which main.py loads. It has devsym linked into it.
CUSTOM_SAMPLES += last_layer
PYTHON ?= python3

$(BUILD)/host/samples/last_layer/%.o: EXTRA_FLAGS += -fPIC
$(BUILD)/cuda/samples/last_layer/%.o: EXTRA_NVCC_FLAGS += -Xcompiler -fPIC

$(BUILD)/host/lib/liblast_layer.so: $(BUILD)/host/samples/last_layer/last_layer.cu.o $(STATIC_LIBRARY)
	$(call announce,LINK)
	$(Q)$(LINK_HOST) -shared $^ $(SYSTEM_LIBS) -o $@
$(BUILD)/cuda/lib/liblast_layer.so: $(BUILD)/cuda/samples/last_layer/last_layer.cu.o $(STATIC_LIBRARY)
	$(call announce,LINK)
	$(Q)$(LINK_CUDA) -shared $^ $(SYSTEM_LIBS) -o $@

.PHONY: sample-last_layer-host sample-last_layer-cuda run-last_layer-host run-last_layer-cuda
sample-last_layer-host sample-last_layer-cuda: sample-last_layer-%: $(BUILD)/%/lib/liblast_layer.so
run-last_layer-host run-last_layer-cuda: run-last_layer-%: $(BUILD)/%/lib/liblast_layer.so
	@if [ -n "$(SANITIZE)" ]; then echo "SKIPPED: Python cannot load a library built with a sanitizer"; \
	elif ! $(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 10))' 2>/dev/null; \
	then echo "SKIPPED: this sample needs Python 3.10 or later"; \
	else $(PYTHON) -B samples/last_layer/main.py $(abspath $<); fi
