#include <stdio.h>

int main(void) {
    puts("SKIPPED: the jit sample compiles a kernel with NVRTC and runs it, so it needs a GPU.");
    return 0;
}
