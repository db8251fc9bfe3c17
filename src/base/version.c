#include <devsym/devsym.h>

#define TEXT(number) #number
#define DOTTED(major, minor, patch) TEXT(major) "." TEXT(minor) "." TEXT(patch)

const char *devsym_version(void) {
    return DOTTED(DEVSYM_VERSION_MAJOR, DEVSYM_VERSION_MINOR, DEVSYM_VERSION_PATCH);
}
