# RANKS=4 make run SAMPLE=heat_mpi. On a cluster, start the program with your own launcher.
RANKS ?= 2
CUSTOM_SAMPLES += heat_mpi
HEAT_MPI_SOURCES := $(wildcard samples/heat_mpi/*.c) \
    $(addprefix samples/heat/,field.c kernels.cu model.c options.c picture.c result.c)

$(BUILD)/host/samples/heat_mpi/%.o $(BUILD)/cuda/samples/heat_mpi/%.o: EXTRA_FLAGS += $(MPI_INCLUDES)

$(BUILD)/host/bin/heat_mpi: $(call objects_for,host,$(HEAT_MPI_SOURCES)) $(MPI_STATIC_LIBRARY) $(STATIC_LIBRARY)
	$(call announce,LINK)
	$(Q)$(LINK_HOST) $^ $(MPI_LIBS) $(SYSTEM_LIBS) -o $@
$(BUILD)/cuda/bin/heat_mpi: $(call objects_for,cuda,$(HEAT_MPI_SOURCES)) $(MPI_STATIC_LIBRARY) $(STATIC_LIBRARY)
	$(call announce,LINK)
	$(Q)$(LINK_CUDA) $^ $(MPI_LIBS) $(SYSTEM_LIBS) -o $@

.PHONY: sample-heat_mpi-host sample-heat_mpi-cuda run-heat_mpi-host run-heat_mpi-cuda
ifneq ($(MPICC),)
sample-heat_mpi-host sample-heat_mpi-cuda: sample-heat_mpi-%: $(BUILD)/%/bin/heat_mpi
run-heat_mpi-host run-heat_mpi-cuda: run-heat_mpi-%: $(BUILD)/%/bin/heat_mpi
	@scripts/local-ranks.sh $(RANKS) $< $(ARGS)
else
sample-heat_mpi-host sample-heat_mpi-cuda:
run-heat_mpi-host run-heat_mpi-cuda:
	@echo "SKIPPED: heat_mpi, because mpicc was not found"
endif
