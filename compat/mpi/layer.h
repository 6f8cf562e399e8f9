/* What all of libweir-mpi, "the layer", shares: whether it is on, and how it reports errors. */
#ifndef WEIR_MPI_LAYER_H
#define WEIR_MPI_LAYER_H

#include "ext/ext.h"
#include "link/names.h"

/* It changes only as the MPI or one of its sessions starts or ends. */
typedef struct {
    bool is_on; /* otherwise every call goes straight to the MPI */
    bool takes_gpu_memory, uses_weir, is_profiled, is_threaded;
    bool takes_host_collectives;
    bool has_timeout; /* on any rank */
    int tag_limit;
    MPI_Comm self;       /* of this rank alone; it returns its errors */
    MPI_Comm errors;     /* gets those that belong to no object */
    MPI_Op wrapping_sum; /* see collective/short_sum.c; 0 until it is needed */
    pthread_mutex_t mutex;
} layer_t;

extern layer_t layer __attribute__((visibility("hidden")));

/* Guards the layer's short lists. Never held over a wait. */
static inline void layer_lock(void)
{
    if (layer.is_threaded)
        pthread_mutex_lock(&layer.mutex);
}

static inline void layer_unlock(void)
{
    if (layer.is_threaded)
        pthread_mutex_unlock(&layer.mutex);
}

/* A slot among 2^bits for a handle, which is an integer in some MPIs and a pointer in others. */
#define SLOT_OF(handle, bits) ((uintptr_t)(handle)*0x9e3779b97f4a7c15 >> (64 - (bits)))

/* For reductions, so not MPI_REPLACE or MPI_NO_OP. */
static inline bool op_is_predefined(MPI_Op op)
{
    return op == MPI_SUM || op == MPI_MAX || op == MPI_MIN || op == MPI_PROD || op == MPI_LAND ||
           op == MPI_BAND || op == MPI_LOR || op == MPI_BOR || op == MPI_LXOR || op == MPI_BXOR ||
           op == MPI_MAXLOC || op == MPI_MINLOC;
}

static inline uint64_t layer_clock(void)
{
    return layer.is_profiled ? weir_profile_clock() : 0;
}

/* Within the layer, functions return an error class and leave the detail as Weir's error text. */
#define TRY(call)                                                                                  \
    do {                                                                                           \
        int tried_ = (call);                                                                       \
        if (tried_ != MPI_SUCCESS)                                                                 \
            return tried_;                                                                         \
    } while (0)

#define fail(error_class, ...) (weir_describe_failure(__VA_ARGS__), (error_class))
#define fail_memory(what) fail(MPI_ERR_NO_MEM, "out of memory for %s", what)

int error_class_of_failure(weir_status_t status);

static inline int error_class_of(weir_status_t status)
{
    return status == WEIR_OK ? MPI_SUCCESS : error_class_of_failure(status);
}

/* Each hands an error to its object's handler, and returns the error. */
int error_raise_on_comm(const char *call, MPI_Comm comm, int error);
int error_raise_on_file(const char *call, MPI_File file, int error);
int error_raise_on_window(const char *call, MPI_Win window, int error);

static inline int error_raise(const char *call, MPI_Comm comm, int error)
{
    return error == MPI_SUCCESS ? error : error_raise_on_comm(call, comm, error);
}

/* An error code whose text says that `call` takes no GPU memory, and ends in `when`. */
int error_of_refusal(const char *call, const char *when);

/* For MPI_Error_string: Weir's error text is the cause of `error`. */
void error_remember(int error);

#endif
