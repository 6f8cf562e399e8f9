/* For a failure that the other ranks cannot wait to hear of: says why, and ends the whole job. */
#ifndef TOOLS_FATAL_H
#define TOOLS_FATAL_H

#include <weir/weir.h>

#ifdef __cplusplus
extern "C" {
#endif

void die(const char *format, ...) __attribute__((noreturn, format(printf, 1, 2)));
void must_weir(weir_status_t status);

/* Zeroed memory. */
void *must_allocate(size_t bytes);

#ifdef __cplusplus
}
#endif

#endif
