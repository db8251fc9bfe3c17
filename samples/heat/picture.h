#ifndef HEAT_PICTURE_H
#define HEAT_PICTURE_H

#include "field.h"

/* Writes the host's cells as a PPM image of at most 1024 pixels a side: red above zero and blue
 * below, scaled to the largest. Returns false, with errno set, if the file cannot be written. */
bool heat_write_picture(const heat_field *field, const char *path);

#endif
