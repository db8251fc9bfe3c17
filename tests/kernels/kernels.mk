# kernels.sh runs the heat and copy samples.
TEST_COMMANDS += tests/kernels/kernels.sh
test-programs: $(if $(SUITES),,sample-heat-host sample-copy-host)
