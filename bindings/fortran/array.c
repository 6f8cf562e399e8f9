#include "array.h"

#include "error.h"

const char *weir_f_array_fault(const CFI_cdesc_t *array)
{
    if (array->rank == 0 && array->type == CFI_type_cptr)
        return "is a type(c_ptr), so give its size too";
    /* gfortran gives that empty section the same descriptor. */
    if (array->rank > 0 && array->dim[array->rank - 1].extent == -1)
        return "is an assumed-size array, or has the bounds n+2:n. Pass a(1:n), or a(1:0) for none";
    return NULL;
}

size_t weir_f_array_extent(const CFI_cdesc_t *array, int axis)
{
    return array->dim[axis].extent > 0 ? (size_t)array->dim[axis].extent : 0;
}

size_t weir_f_array_count(const CFI_cdesc_t *array)
{
    size_t count = 1;
    for (int axis = 0; axis < array->rank; axis++)
        count *= weir_f_array_extent(array, axis);
    return count;
}

/* gfortran's CFI_is_contiguous says no to a(2:4, 2:2). */
bool weir_f_array_is_contiguous(const CFI_cdesc_t *array)
{
    CFI_index_t stride = (CFI_index_t)array->elem_len;
    for (int axis = 0; axis < array->rank; stride *= array->dim[axis++].extent)
        if (array->dim[axis].extent > 1 && array->dim[axis].sm != stride)
            return weir_f_array_count(array) == 0;
    return true;
}

array_t weir_f_array(const char *name, const CFI_cdesc_t *array)
{
    const array_t empty = {.at = NULL};
    if (!array)
        return empty;
    const char *fault = weir_f_array_fault(array);
    if (!fault && !weir_f_array_is_contiguous(array))
        fault = "is not contiguous. Copy it to an array that is, or use weir_transfer in a plan";
    if (fault) {
        weir_f_refuse("%s %s", name, fault);
        return empty;
    }
    const size_t count = weir_f_array_count(array);
    return count ? (array_t){array->base_addr, count, count * array->elem_len} : empty;
}

array_t weir_f_array_of(size_t least_bytes, const char *name, const CFI_cdesc_t *array)
{
    const array_t found = weir_f_array(name, array);
    if (found.bytes < least_bytes)
        weir_f_refuse("%s has %zu bytes, but needs %zu", name, found.bytes, least_bytes);
    return found;
}

int weir_f_array_int(const CFI_cdesc_t *array, size_t index)
{
    return *(const int *)((const char *)array->base_addr + (CFI_index_t)index * array->dim[0].sm);
}

void weir_f_check_descriptors(const CFI_cdesc_t *sample)
{
    if (sample->rank != 2 || sample->type != CFI_type_double || sample->dim[1].extent != 3)
        weir_f_refuse("the module's C files were compiled with the ISO_Fortran_binding.h of "
                      "another Fortran compiler");
    else if (sample->dim[0].sm != 2 * sizeof(double))
        weir_f_refuse(
            "this Fortran compiler passes copies of sections, which Weir cannot use later");
}
