# One small program, linked in each of the ways that tests/registry/linkage.sh names.

TEST_COMMANDS += tests/registry/linkage.sh
LINKAGE_HOST := $(BUILD)/host/tests/registry/linkage
LINKAGE_CUDA := $(BUILD)/cuda/tests/registry/linkage
LINKAGE_HOST_PROGRAMS := $(addprefix $(LINKAGE_HOST)/,files shared archive rdc loader plugin.so)
LINKAGE_CUDA_PROGRAMS := $(addprefix $(LINKAGE_CUDA)/,files shared archive rdc plugin.so shared_plugin.so)
LINKAGE_RPATH := -Xlinker -rpath=$(abspath $(BUILD))/lib

.PHONY: linkage-programs
linkage-programs: $(LINKAGE_HOST_PROGRAMS) $(if $(NVCC),$(LINKAGE_CUDA_PROGRAMS) $(GPU_PROBE))
test-programs: $(if $(SUITES),,linkage-programs)

$(LINKAGE_HOST)/%.cu.o: EXTRA_FLAGS += -fPIC
$(LINKAGE_CUDA)/%.cu.o: EXTRA_NVCC_FLAGS += -Xcompiler -fPIC

$(LINKAGE_CUDA)/%.rdc.o: tests/registry/linkage/%.cu
	$(call announce,NVCC)
	$(Q)$(COMPILE_CUDA) $(call gencode,$(PROGRAM_ARCHS)) -rdc=true -c $< -o $@

# $1 is the folder, and $2 the suffix of objects that may share a global.
define linkage_inputs
$1/parts.a: $1/defined.cu.o $1/exposed.cu.o $1/unused.cu.o
$1/rdc_parts.a: $1/defined.$2 $1/exposed.$2
$1/files: $1/linked.c.o $1/defined.cu.o $1/exposed.cu.o $(STATIC_LIBRARY)
$1/shared: $1/linked.c.o $1/defined.cu.o $1/exposed.cu.o $(SHARED_LIBRARY)
$1/archive: $1/linked.c.o $1/parts.a $(STATIC_LIBRARY)
$1/rdc: $1/linked.c.o $1/borrowed.$2 $1/rdc_parts.a $(STATIC_LIBRARY)
$1/plugin.so $1/shared_plugin.so: $1/defined.cu.o $(SHARED_LIBRARY)
$1/parts.a $1/rdc_parts.a:
	$(Q)rm -f $$@ && $(AR) qcs $$@ $$^
endef
$(eval $(call linkage_inputs,$(LINKAGE_HOST),cu.o))
$(eval $(call linkage_inputs,$(LINKAGE_CUDA),rdc.o))
$(LINKAGE_HOST)/loader: $(LINKAGE_HOST)/loader.c.o $(SHARED_LIBRARY)

# nvcc refuses a file name that ends in a version.
linkage_arguments = $(if $(filter %.so,$@),-shared) $(LINKAGE_RPATH) \
    $(subst $(SHARED_LIBRARY),-L$(BUILD)/lib -ldevsym,$^) $(SYSTEM_LIBS) -o $@

$(LINKAGE_HOST_PROGRAMS):
	$(call announce,LINK)
	$(Q)$(LINK_HOST) $(linkage_arguments)

$(LINKAGE_CUDA_PROGRAMS):
	$(call announce,LINK)
	$(Q)$(LINK_CUDA) -cudart $(if $(filter shared%,$(@F)),shared,static) $(linkage_arguments)
