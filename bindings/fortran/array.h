/*
 * Reads the descriptors by which Fortran passes arrays. The module's calls come straight here, as
 * on the way into a Fortran procedure gfortran copies a section such as `particles%x`.
 */
#ifndef WEIR_FORTRAN_ARRAY_H
#define WEIR_FORTRAN_ARRAY_H

#include <ISO_Fortran_binding.h>
#include <stdbool.h>
#include <stddef.h>

typedef struct {
    void *at;
    size_t count, bytes;
} array_t;

/* Why Weir cannot take this as a buffer of any shape, or NULL. */
const char *weir_f_array_fault(const CFI_cdesc_t *array);

size_t weir_f_array_extent(const CFI_cdesc_t *array, int axis);
size_t weir_f_array_count(const CFI_cdesc_t *array);
bool weir_f_array_is_contiguous(const CFI_cdesc_t *array);

/* Refuses all but a contiguous array or a scalar. An absent or refused one is empty. */
array_t weir_f_array(const char *name, const CFI_cdesc_t *array);

/* Also refuses one with fewer bytes. */
array_t weir_f_array_of(size_t least_bytes, const char *name, const CFI_cdesc_t *array);

/* An element of an integer(c_int) array of rank 1, counted from 0. */
int weir_f_array_int(const CFI_cdesc_t *array, size_t index);

/* `sample` is one component of 2 by 3 pairs of doubles. Refuses a descriptor that says otherwise.
 */
void weir_f_check_descriptors(const CFI_cdesc_t *sample);

#endif
