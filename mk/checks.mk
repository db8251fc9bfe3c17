# What a release promises beyond its behaviour. Each check can be run alone.

CHECKS := check-packaging check-docs check-headers check-abi
CHECK_ENVIRONMENT = BUILD=$(BUILD) NVCC="$(NVCC)" CUDA_HOME="$(CUDA_HOME)" VERSION=$(VERSION) \
    CC="$(CC)" CXX="$(CXX)"
ABI_BASELINE := src/libdevsym.abi

.PHONY: check $(CHECKS) abi-baseline
check: $(CHECKS)

check-packaging check-headers: check-%: | library-deps
	@$(CHECK_ENVIRONMENT) tests/checks/$*.sh

check-docs: $(STATIC_LIBRARY)
	@$(CHECK_ENVIRONMENT) python3 tests/checks/docs.py $(or $(PAGES),$(wildcard README.md docs/*.md))

$(BUILD)/libdevsym.abi: $(SHARED_LIBRARY) $(STATIC_LIBRARY) FORCE
	$(Q)python3 scripts/describe_abi.py $(SHARED_LIBRARY) $(STATIC_LIBRARY) >$@

check-abi: $(BUILD)/libdevsym.abi
	@tests/checks/abi.sh $(ABI_BASELINE) $<

abi-baseline: $(BUILD)/libdevsym.abi
	cp $< $(ABI_BASELINE)
