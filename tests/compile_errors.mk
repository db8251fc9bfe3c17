TEST_COMMANDS += tests/compile_errors.sh
