/* Uses the globals of the files that it is linked with. Usage: linked [extern] */
#include "expect.h"

#include <string.h>

#pragma weak add_3_to_source_from_another_file

int main(int argc, char **argv) {
    devsym_registry *registry;
    EXPECT(devsym_open(&registry, NULL) == DEVSYM_OK);
    expect_round_trip(registry, "source", add_1_to_source, 1);
    expect_round_trip(registry, "address", add_2_to_address, 2);
    if (argc > 1 && strcmp(argv[1], "extern") == 0) {
        EXPECT(add_3_to_source_from_another_file);
        expect_round_trip(registry, "source", add_3_to_source_from_another_file, 3);
    }
    EXPECT(try_to_register(registry, "twin") == DEVSYM_ERROR_EXISTS);
    EXPECT(try_to_register(registry, "left_behind") == DEVSYM_ERROR_NOT_FOUND);
    EXPECT(devsym_close(registry) == DEVSYM_OK);
    return EXIT_SUCCESS;
}
