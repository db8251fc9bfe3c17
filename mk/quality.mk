# Checks on the tests themselves, for the host back end.
# make coverage: lines and branches of src/ that the tests reach. It needs gcc and gcovr.
# make planted-faults: the tests must fail for each bug that scripts/plant_faults.py plants.
COVERAGE_BUILD := $(BUILD)/coverage

.PHONY: coverage planted-faults
coverage:
	@command -v gcovr >/dev/null || { echo "make coverage needs gcovr"; exit 1; }
	@mkdir -p $(COVERAGE_BUILD) && find $(COVERAGE_BUILD) -name '*.gcda' -delete
	@$(MAKE) BUILD=$(COVERAGE_BUILD) NVCC= CFLAGS=-O0 \
	    LDFLAGS="--coverage -dumpdir $(COVERAGE_BUILD)/" \
	    LIBRARY_EXTRA_FLAGS="--coverage -fprofile-update=atomic" test
	@gcovr --filter src/ --print-summary --txt $(COVERAGE_BUILD)/coverage.txt \
	    --html-details $(COVERAGE_BUILD)/coverage.html $(COVERAGE_BUILD)/obj
	@echo "details: $(COVERAGE_BUILD)/coverage.html"

$(BUILD)/obj/%.o: EXTRA_FLAGS += $(LIBRARY_EXTRA_FLAGS)

planted-faults: test-deps
	+@scripts/plant_faults.py
