/* Runs the cases of the Fortran files on the harness, and lends them its memory and its checks. */
#include "harness/rig.h"

void fortran_begin(weir_comm_t **comm);

void *fortran_place(const void *values, size_t bytes)
{
    const buffer_t buffer = buffer_create(DEVICE, bytes);
    buffer_write(buffer, values);
    return buffer.at;
}

void fortran_compare(char *at, const void *expected, size_t bytes, const char *what)
{
    test_context("%s", what);
    const buffer_t buffer = {at, bytes, rig->kinds > DEVICE ? DEVICE : PAGEABLE};
    CHECK_BYTES(buffer, expected);
}

void fortran_fail(const char *what)
{
    test_fail(__FILE__, __LINE__, "%s", what);
}

#define IN_EACH_MODE(name)                                                                         \
    void fortran_##name(weir_stream_t **stream);                                                   \
    TEST(each_mode, name, 2, 0)                                                                    \
    {                                                                                              \
        fortran_begin(&world);                                                                     \
        FOR_EACH_MODE (mode) {                                                                     \
            stream_t stream = stream_create(mode);                                                 \
            fortran_##name(&stream.weir);                                                          \
        }                                                                                          \
    }
IN_EACH_MODE(messages)
IN_EACH_MODE(transfers)
IN_EACH_MODE(halos)
IN_EACH_MODE(windows)
IN_EACH_MODE(collectives)
IN_EACH_MODE(reductions)
IN_EACH_MODE(uneven_with_a_root)
IN_EACH_MODE(scans_and_locations)
IN_EACH_MODE(dot_products)

#define ON_THE_HOST(name)                                                                          \
    void fortran_##name(void);                                                                     \
    TEST(host, name, 2, 0)                                                                         \
    {                                                                                              \
        fortran_begin(&world);                                                                     \
        fortran_##name();                                                                          \
    }
ON_THE_HOST(communicators)
ON_THE_HOST(host_streams)
ON_THE_HOST(probes)
ON_THE_HOST(any_type)
ON_THE_HOST(number_types)
ON_THE_HOST(refused_arrays)
ON_THE_HOST(refused_collectives)
ON_THE_HOST(refused_plans)

void fortran_cuda_streams(struct CUstream_st *cuda);
TEST(gpu, cuda_streams, 1, NEEDS_GPU)
{
    fortran_begin(&world);
    fortran_cuda_streams(stream_create(DEVICE_STREAM).cuda);
}
