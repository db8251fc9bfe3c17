# libFuzzer on built types' expressions, as part of make fuzz. It shares the snapshot fuzzer's build.
BUILDER_FUZZ_FLAGS ?= -seed=1 -runs=30000

.PHONY: fuzz-builder
fuzz: fuzz-builder
fuzz-builder:
	@$(MAKE) BUILD=$(FUZZ_BUILD) CC=clang NVCC= SANITIZE=address,undefined,fuzzer-no-link \
	    CFLAGS="-O1 -g -fno-sanitize=alignment" $(FUZZ_BUILD)/host/fuzz_builder
	@rm -rf $(FUZZ_BUILD)/expressions && mkdir $(FUZZ_BUILD)/expressions
	@printf '%020d%s' 0 'a[e[1] - 12335] * (n + -m.x) + u * 0' >$(FUZZ_BUILD)/expressions/seed
	$(Q)$(FUZZ_BUILD)/host/fuzz_builder -timeout=20 -max_len=300 -artifact_prefix=$(FUZZ_BUILD)/ \
	    $(BUILDER_FUZZ_FLAGS) $(FUZZ_BUILD)/expressions 2>$(FUZZ_BUILD)/expressions.log || \
	    { tail -n 60 $(FUZZ_BUILD)/expressions.log; exit 1; }
	@tail -n 1 $(FUZZ_BUILD)/expressions.log

$(BUILD)/host/fuzz_builder: $(BUILD)/host/tests/builder/fuzz.c.o $(STATIC_LIBRARY)
	$(call announce,LINK)
	$(Q)$(LINK_HOST) -fsanitize=fuzzer $^ $(SYSTEM_LIBS) -o $@
