# Misuse of the macros is checked by a script, because it must not compile.
TEST_COMMANDS += tests/descriptions/compile_errors.sh
