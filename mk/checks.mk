# What a release promises beyond its behaviour. Each check can be run alone.

CHECKS := check-packaging check-docs check-headers check-abi
CHECK_ENVIRONMENT = BUILD=$(BUILD) NVCC="$(NVCC)" CUDA_HOME="$(CUDA_HOME)" VERSION=$(VERSION) \
    CC="$(CC)" CXX="$(CXX)" MPICC="$(MPICC)" MPI_INCLUDES="$(MPI_INCLUDES)" MPI_LIBS="$(MPI_LIBS)"
ABI_BASELINE := src/libdevsym.abi

.PHONY: check $(CHECKS) abi-baseline
check: $(CHECKS)

check-packaging check-headers: check-%: | library-deps
	@$(CHECK_ENVIRONMENT) tests/checks/$*.sh

check-docs: $(STATIC_LIBRARY) $(if $(MPICC),$(MPI_STATIC_LIBRARY))
	@$(CHECK_ENVIRONMENT) python3 tests/checks/docs.py $(or $(PAGES),$(wildcard README.md docs/*.md))

$(BUILD)/libdevsym.abi: all mpi
	$(Q)python3 scripts/describe_abi.py $(BUILD)/lib $(MPI_INCLUDES) >$@

check-abi: $(BUILD)/libdevsym.abi
	@tests/checks/abi.sh $(ABI_BASELINE) $<

abi-baseline: $(BUILD)/libdevsym.abi
	cp $< $(ABI_BASELINE)
