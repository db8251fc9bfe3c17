# SNAPSHOT_FOLDER picks the disk. $(BUILD)/host/bench/snapshot/snapshot measures the host back end.
SNAPSHOT_FOLDER ?= $(BUILD)/bench
BENCHMARKS += snapshot
BENCH_PROGRAMS += $(BUILD)/cuda/bench/snapshot/snapshot

$(BUILD)/host/bench/snapshot/snapshot.c.o: INCLUDES += -Ibench -Isamples

$(BUILD)/host/bench/snapshot/snapshot $(BUILD)/cuda/bench/snapshot/snapshot: %: %.c.o $(STATIC_LIBRARY)
	$(call announce,LINK)
	$(Q)$(LINK_HOST) $^ $(SYSTEM_LIBS) -o $@

$(BUILD)/bench/snapshot.txt: $(BUILD)/cuda/bench/snapshot/snapshot
	@mkdir -p $(@D)
	$(Q)$< "$(SNAPSHOT_FOLDER)" $@
