# MPI's own threads are not built for ThreadSanitizer, so it leaves these out.
ifeq ($(filter thread,$(SANITIZE)),)
TEST_COMMANDS += tests/mpi.sh
endif
export MPICC
MPI_TEST_BUILDS := $(if $(MPICC),host $(if $(NVCC),cuda))
tests/mpi.sh: | $(GPU_PROBE) $(foreach b,$(MPI_TEST_BUILDS),$(BUILD)/$b/mpi_ranks)

$(BUILD)/host/tests/mpi/%.o $(BUILD)/cuda/tests/mpi/%.o: INCLUDES += -Itests -Isrc $(MPI_INCLUDES) -DOMPI_SKIP_MPICXX -DMPICH_SKIP_MPICXX

$(BUILD)/host/mpi_ranks: $(BUILD)/host/tests/mpi/ranks.c.o $(MPI_STATIC_LIBRARY) $(STATIC_LIBRARY)
	$(call announce,LINK)
	$(Q)$(LINK_HOST) $^ $(MPI_LIBS) $(SYSTEM_LIBS) -o $@

$(BUILD)/cuda/mpi_ranks: $(BUILD)/cuda/tests/mpi/ranks.c.o $(MPI_STATIC_LIBRARY) $(STATIC_LIBRARY)
	$(call announce,LINK)
	$(Q)$(LINK_CUDA) $^ $(MPI_LIBS) $(SYSTEM_LIBS) -o $@
