# libdevsym.a and libdevsym.so. Each kernels/NAME.cu becomes the image devsym__NAME_image, which
# the CUDA back end loads through the driver, so the library links with nothing of CUDA's.

LIBRARY_SOURCES := $(wildcard src/*/*.c kernels/*.c)
KERNEL_NAMES := $(basename $(notdir $(wildcard kernels/*.cu)))
IMAGE_DIR := $(BUILD)/images$(if $(NVCC),,-empty)
LIBRARY_OBJECTS := $(LIBRARY_SOURCES:%.c=$(BUILD)/obj/%.o) $(KERNEL_NAMES:%=$(IMAGE_DIR)/%_image.o)
LIBRARY_INCLUDES := -Isrc -I.
LIBRARY_FLAGS := -fPIC -fvisibility=hidden $(LIBRARY_INCLUDES)
STATIC_LIBRARY := $(BUILD)/lib/libdevsym.a
SHARED_LIBRARY := $(BUILD)/lib/libdevsym.so.$(VERSION)
GPU_PROBE := $(BUILD)/gpu_probe

.PHONY: all
all: $(STATIC_LIBRARY) $(SHARED_LIBRARY)

$(BUILD)/obj/%.o: %.c | library-deps
	$(call announce,CC)
	$(Q)$(COMPILE_C) $(LIBRARY_FLAGS) -c $< -o $@

# NVTX is all in its headers. Without them, the library marks no ranges for Nsight.
NVTX_FLAGS ?= $(if $(CUDA_HOME),-isystem $(CUDA_HOME)/include)
$(BUILD)/obj/src/diagnostics/nvtx.o: EXTRA_FLAGS += $(NVTX_FLAGS)

# When the kernels do not load, the error names the driver that this nvcc's code needs.
NVCC_MAJOR = $(shell $(NVCC) --version | sed -n 's/.*release \([0-9]*\).*/\1/p')
$(BUILD)/obj/src/backend/cuda_backend.o: EXTRA_FLAGS += $(if $(NVCC),-DDEVSYM__NVCC_MAJOR=$(NVCC_MAJOR))
$(BUILD)/obj/src/backend/cuda_backend.o: $(BUILD)/library-objects

$(IMAGE_DIR)/%.fatbin: kernels/%.cu
	$(call announce,NVCC)
	$(Q)$(COMPILE_CUDA) $(LIBRARY_INCLUDES) $(call gencode,$(LIBRARY_ARCHS)) -fatbin $< -o $@

$(IMAGE_DIR)/%_image.c: $(if $(NVCC),$(IMAGE_DIR)/%.fatbin)
	@mkdir -p $(@D)
	$(Q)scripts/embed.sh devsym__$*_image $^ >$@

$(IMAGE_DIR)/%_image.o: $(IMAGE_DIR)/%_image.c
	$(Q)$(CC) -std=c11 $(LIBRARY_FLAGS) -c $< -o $@

# Changes when a source is added or removed, or nvcc comes or goes, so that the libraries follow.
$(BUILD)/library-objects: FORCE
	@mkdir -p $(@D) && echo $(LIBRARY_OBJECTS) | cmp -s - $@ || echo $(LIBRARY_OBJECTS) >$@
.PHONY: FORCE

$(STATIC_LIBRARY): $(LIBRARY_OBJECTS) $(BUILD)/library-objects
	$(call announce,AR)
	$(Q)rm -f $@ && $(AR) qcs $@ $(LIBRARY_OBJECTS)

$(SHARED_LIBRARY): $(LIBRARY_OBJECTS) $(BUILD)/library-objects src/libdevsym.map
	$(call announce,LINK)
	$(Q)$(LINK_HOST) -shared -Wl,-soname,libdevsym.so.$(VERSION_MAJOR) \
	    -Wl,--version-script=src/libdevsym.map $(LIBRARY_OBJECTS) $(SYSTEM_LIBS) -o $@
	$(Q)ln -sf $(@F) $(@D)/libdevsym.so.$(VERSION_MAJOR) && ln -sf $(@F) $(@D)/libdevsym.so

$(GPU_PROBE): $(BUILD)/host/scripts/gpu_probe.c.o $(STATIC_LIBRARY)
	$(call announce,LINK)
	$(Q)$(LINK_HOST) $^ $(SYSTEM_LIBS) -o $@
