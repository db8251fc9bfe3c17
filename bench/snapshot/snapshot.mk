# Saving and restoring, against plain files and the release. SNAPSHOT_FOLDER picks the disk.

BENCHMARKS += snapshot
BENCH_PROGRAMS_snapshot := $(BENCH_BIN)/snapshot
SNAPSHOT_FOLDER ?= $(BENCH_OUTPUT)

$(BENCH_BIN)/snapshot: $(call objects_for,cuda,bench/snapshot/snapshot.c) \
    $(call both_sides,bench/snapshot/library.c)
	$(call announce,LINK)
	$(Q)$(LINK_HOST) $(LINKED) $(SYSTEM_LIBS) -o $@

bench-run-snapshot:
	$(Q)$(BENCH_BIN)/snapshot "$(SNAPSHOT_FOLDER)" $(BENCH_OUTPUT)/snapshot.txt
