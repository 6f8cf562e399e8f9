/* Checks on the structs and names that callers pass. */
#ifndef WEIR_BASE_ARGUMENTS_H
#define WEIR_BASE_ARGUMENTS_H

#include "base/status.h"

/* Checks a struct that begins with its size. A later header's struct may be longer than `known`, if
 * the rest is zero. */
weir_status_t weir_struct_check(const char *function, const char *name, const void *given,
                                size_t known);

/* Finds and checks entry `index` of an array of such structs. */
weir_status_t weir_struct_at(const char *function, const char *name, const void *array,
                             size_t index, size_t known, const void **entry);

/* Checks the arguments with which <weir/device.cuh> asks for the handle of an object. */
weir_status_t weir_check_export(const char *function, const void *object, const char *name,
                                int layout, const void *device);

enum { WEIR_NAME_BYTES = 64 };

/* Cuts a long name short, between two characters of UTF-8. */
void weir_copy_name(char to[WEIR_NAME_BYTES], const char *name);

#endif
