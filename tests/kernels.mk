TEST_COMMANDS += tests/kernels.sh
test-programs: $(if $(SUITES),,sample-heat-host sample-copy-host)
