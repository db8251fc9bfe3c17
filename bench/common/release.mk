# Links the last release into a benchmark beside this tree's library, so that the two can take turns
# in one process, on the same memory. Separate processes differ by more than the 5% that matters.
#
# The files that call devsym are compiled a second time, with the release's headers and
# -DBENCH_RELEASE (see release.h). In those objects and in the release's library, every symbol that
# the library defines then gets the prefix release_.

RELEASE_SIDE := $(BUILD)/release-side
RELEASE_BUILD := $(abspath $(BUILD))/release-copies/bench

# mk/release.mk, which names the release, is read after this file.
.SECONDEXPANSION:
HAS_RELEASE = $(if $(ALONE),,$(or $(wildcard $(RELEASE_TREE)),$(shell \
    test -e .git && git cat-file -e '$(RELEASE_COMMIT)^{commit}' 2>/dev/null && echo yes)))

# $(call both_sides,SOURCES): the prerequisites that put both libraries into a program, each with
# its own objects of SOURCES. Link $(LINKED), which is $^ without the stamp.
both_sides = $(call objects_for,cuda,$1) $(STATIC_LIBRARY) $(RELEASE_SIDE)/stamp \
    $$(if $$(HAS_RELEASE),$(1:%=$(RELEASE_SIDE)/%.renamed.o) $(RELEASE_SIDE)/libdevsym.a)
LINKED = $(filter %.o,$^) $(filter %.a,$^)

# Changes when the release comes or goes, so that the programs follow.
$(RELEASE_SIDE)/stamp: FORCE
	@mkdir -p $(@D) && echo $(HAS_RELEASE:%=linked) | cmp -s - $@ || echo $(HAS_RELEASE:%=linked) >$@

# The release's own makefile, with this tree's dependencies and flags.
$(RELEASE_BUILD)/lib/libdevsym.a: | release-tree
	@CC="$(CC)" scripts/fetch-deps.sh uthash xxhash
	$(Q)$(MAKE) -C $(RELEASE_TREE) -o library-deps BUILD=$(RELEASE_BUILD) WERROR= \
	    CPPFLAGS="$(CPPFLAGS) -isystem $(CURDIR)/.deps/usr/include" $@

$(RELEASE_SIDE)/renames: $(RELEASE_BUILD)/lib/libdevsym.a
	@mkdir -p $(@D)
	$(Q)nm -g --defined-only $< | awk 'NF == 3 { print $$3, "release_" $$3 }' | sort -u >$@

$(RELEASE_SIDE)/libdevsym.a: $(RELEASE_BUILD)/lib/libdevsym.a $(RELEASE_SIDE)/renames
	$(Q)objcopy --redefine-syms=$(RELEASE_SIDE)/renames $< $@
$(RELEASE_SIDE)/%.renamed.o: $(RELEASE_SIDE)/%.o $(RELEASE_SIDE)/renames
	$(Q)objcopy --redefine-syms=$(RELEASE_SIDE)/renames $< $@

$(RELEASE_SIDE)/%.o: INCLUDES = -I$(RELEASE_TREE)/include $(BENCH_INCLUDES) -DBENCH_RELEASE
$(RELEASE_SIDE)/%.c.o: %.c | release-tree
	$(call announce,CC)
	$(Q)$(COMPILE_C) -isystem $(CUDA_HOME)/include -c $< -o $@
$(RELEASE_SIDE)/%.cu.o: %.cu | release-tree
	$(call announce,NVCC)
	$(Q)$(COMPILE_CUDA) $(call gencode,$(PROGRAM_ARCHS)) -c $< -o $@
