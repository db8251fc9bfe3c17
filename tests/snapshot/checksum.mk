TEST_COMMANDS += tests/snapshot/checksum.sh
