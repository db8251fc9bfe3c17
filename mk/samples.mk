# Each folder samples/NAME is built into $(BUILD)/host/bin/NAME and $(BUILD)/cuda/bin/NAME.
# A samples/NAME/sample.mk may set NAME_SOURCES, NAME_HOST_LIBS and NAME_CUDA_LIBS, or add NAME to
# CUSTOM_SAMPLES and give its own targets sample-NAME-host and -cuda, and run-NAME-host and -cuda.

# `make run` runs these, and `make run-all` the others after them.
FIRST_SAMPLES := roundtrip shared words
SAMPLES := $(notdir $(patsubst %/,%,$(wildcard samples/*/)))
SAMPLES := $(filter $(SAMPLES),$(FIRST_SAMPLES)) $(filter-out $(FIRST_SAMPLES),$(sort $(SAMPLES)))
CUSTOM_SAMPLES :=
include $(wildcard samples/*/sample.mk)

$(BUILD)/host/samples/%.o $(BUILD)/cuda/samples/%.o: INCLUDES += -Isamples

define sample_rules
$1_SOURCES ?= $$(wildcard samples/$1/*.c samples/$1/*.cu)
$(BUILD)/host/bin/$1: $$(call objects_for,host,$$($1_SOURCES)) $(KERNELLESS_LIBRARY)
	$$(call announce,LINK)
	$(Q)$$(LINK_HOST) $$^ $$($1_HOST_LIBS) $(SYSTEM_LIBS) -o $$@
$(BUILD)/cuda/bin/$1: $$(call objects_for,cuda,$$($1_SOURCES)) $(STATIC_LIBRARY)
	$$(call announce,LINK)
	$(Q)$$(LINK_CUDA) $$^ $$($1_CUDA_LIBS) $(SYSTEM_LIBS) -o $$@
.PHONY: sample-$1-host sample-$1-cuda run-$1-host run-$1-cuda
sample-$1-host sample-$1-cuda: sample-$1-%: $(BUILD)/%/bin/$1
run-$1-host run-$1-cuda: run-$1-%: $(BUILD)/%/bin/$1 | sample-deps
	@$$< $$(ARGS)
endef
$(foreach s,$(filter-out $(CUSTOM_SAMPLES),$(SAMPLES)),$(eval $(call sample_rules,$s)))

.PHONY: samples run run-all
samples: $(SAMPLES:%=sample-%-host) $(if $(NVCC),$(SAMPLES:%=sample-%-cuda))

run: CHOSEN_SAMPLES = $(or $(SAMPLE),$(FIRST_SAMPLES))
run-all: CHOSEN_SAMPLES = $(SAMPLES)
run run-all: EVERY_CORE = $(if $(filter -j%,$(MAKEFLAGS)),,-j$$(nproc))
run run-all:
	@$(if $(filter-out $(SAMPLES),$(SAMPLE)),$(error No sample "$(SAMPLE)". There are: $(SAMPLES)))
	@$(MAKE) -s $(EVERY_CORE) $(GPU_PROBE)
	@if [ -n "$(BACKEND)" ]; then backend=$(BACKEND) why="BACKEND is set"; \
	elif [ -z "$(NVCC)" ]; then backend=host why="nvcc was not found"; \
	elif why=$$($(GPU_PROBE)); then backend=cuda why="a GPU was found"; \
	else backend=host; fi; \
	echo "Running on the $$backend back end ($$why)."; \
	$(MAKE) $(EVERY_CORE) $(foreach s,$(CHOSEN_SAMPLES),sample-$s-$$backend) && \
	for sample in $(CHOSEN_SAMPLES); do \
	    echo; echo "== $$sample ($$backend)"; $(MAKE) run-$$sample-$$backend || exit; \
	done
