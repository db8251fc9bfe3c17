TEST_COMMANDS += tests/heat_runs.sh
test-programs: $(if $(SUITES),,sample-heat-host sample-heat_mpi-host)
