# What the suite cannot check: misuse that must not compile, and whole programs. The scripts call the
# compilers themselves, and so take no sanitizers.
ifeq ($(SANITIZE),)
TEST_COMMANDS += tests/adoption/rejections.sh tests/adoption/programs.sh
test-programs: $(if $(SUITES),,$(SHARED_LIBRARY) $(GPU_PROBE) sample-migrate-host $(if $(NVCC),sample-migrate-cuda))
endif
