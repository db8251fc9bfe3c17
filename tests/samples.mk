TEST_COMMANDS += tests/samples.sh
test-programs: $(if $(SUITES),,$(patsubst %,sample-%-host,roundtrip shared words sparse) sample-deps)
