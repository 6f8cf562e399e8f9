/*
 * Open MPI 4.1's vector code saturates sums of 8- and 16-bit integers, where C and a GPU wrap. So
 * that a result does not depend on who runs the call, the layer adds those types itself.
 */
#include "collective/collective.h"

static void add(void *in, void *inout, int *count, MPI_Datatype *type)
{
    int bytes = 0;
    PMPI_Type_size(*type, &bytes);
    const size_t length = (size_t)*count;
    for (size_t i = 0; bytes == 1 && i < length; i++)
        ((uint8_t *)inout)[i] += ((const uint8_t *)in)[i];
    for (size_t i = 0; bytes == 2 && i < length; i++)
        ((uint16_t *)inout)[i] += ((const uint16_t *)in)[i];
}

static bool is_saturated(MPI_Datatype type)
{
#ifdef OPEN_MPI
    return type == MPI_CHAR || type == MPI_SIGNED_CHAR || type == MPI_UNSIGNED_CHAR ||
           type == MPI_INT8_T || type == MPI_UINT8_T || type == MPI_SHORT ||
           type == MPI_UNSIGNED_SHORT || type == MPI_INT16_T || type == MPI_UINT16_T;
#else
    (void)type;
    return false;
#endif
}

void collective_fix_sum(const collective_t *collective)
{
    if (!layer.takes_gpu_memory || !collective->op || *collective->op != MPI_SUM ||
        !is_saturated(collective->sides[OUT].type))
        return;
    layer_lock();
    if (!layer.wrapping_sum)
        PMPI_Op_create(add, true, &layer.wrapping_sum);
    *collective->op = layer.wrapping_sum;
    layer_unlock();
}
