/*
 * On a staged communicator, one gather of the MPI's takes the reduction's place. A second call
 * could not follow it later, as the ranks must begin all their collectives in one order.
 */
#include "collective/own_op.h"

#include <limits.h>
#include <stdlib.h>

#if HAS_MPI_4_CALLS
#define INIT(name) PMPI_##name##_init
#else
#define INIT(name) PMPIX_##name##_init
#endif

typedef struct {
    own_op_t own;
    request_t *request;
    bool has_operand, has_root;
    int root, words;
    size_t counted; /* the operands, from the first, that make this rank's result */
    char *sent, *gathered;
} gather_t;

static gather_t *gather_of(rounds_t *rounds)
{
    return weir_container_of(rounds, gather_t, own.rounds);
}

#define DATA(self)                                                                                 \
    (self)->sent, (self)->words, MPI_UINT64_T, (self)->gathered, (self)->words, MPI_UINT64_T

static int make_persistent(const gather_t *self)
{
#if HAS_MPI_4_CALLS || defined(OMPI_HAVE_MPI_EXT_PCOLLREQ)
    MPI_Comm comm = self->request->comm->mpi;
    MPI_Request *inner = &self->request->inner;
    return self->has_root ? INIT(Gather)(DATA(self), self->root, comm, MPI_INFO_NULL, inner)
                          : INIT(Allgather)(DATA(self), comm, MPI_INFO_NULL, inner);
#else
    (void)self;
    return MPI_ERR_UNSUPPORTED_OPERATION;
#endif
}

static int begin(rounds_t *rounds)
{
    const gather_t *self = gather_of(rounds);
    MPI_Comm comm = rounds->comm->mpi;
    MPI_Request *inner = &self->request->inner;
    if (self->has_operand)
        TRY(own_op_pack(&self->own, self->sent));
    if (self->request->is_persistent)
        return MPI_SUCCESS;
    return self->has_root ? PMPI_Igather(DATA(self), self->root, comm, inner)
                          : PMPI_Iallgather(DATA(self), comm, inner);
}

static int end(rounds_t *rounds, int error)
{
    const gather_t *self = gather_of(rounds);
    TRY(error);
    return own_op_deliver(&self->own, self->gathered, self->counted);
}

static void destroy(rounds_t *rounds)
{
    gather_t *self = gather_of(rounds);
    own_op_close(&self->own);
    free(self->sent);
    free(self);
}

static int allocate(gather_t *self, int peers)
{
    const size_t stride = self->own.stride;
    if (stride / sizeof(uint64_t) > INT_MAX)
        return fail(MPI_ERR_COUNT, "an operand of 16 GiB or more cannot be gathered");
    self->words = (int)(stride / sizeof(uint64_t));
    self->sent = malloc((1 + (size_t)peers) * stride);
    if (!self->sent)
        return fail_memory("the operands of all ranks");
    self->gathered = self->sent + stride;
    return MPI_SUCCESS;
}

int own_op_gather_create(const collective_t *collective, request_t *request)
{
    static const rounds_ops_t ops = {.begin = begin, .end = end, .destroy = destroy};
    const collective_kind_t kind = collective->kind;
    comm_t *comm = collective->comm;
    const bool is_scan = kind == SCAN || kind == EXSCAN;
    gather_t *self = malloc(sizeof *self);
    if (!self)
        return fail_memory("a collective");
    *self = (gather_t){.own.rounds.ops = &ops,
                       .request = request,
                       .has_operand = collective_input(collective)->use,
                       .has_root = kind == REDUCE,
                       .root = collective->root,
                       .counted = (size_t)(is_scan ? comm->rank + (kind == SCAN) : comm->peers)};
    request->rounds = &self->own.rounds;
    request->is_staged = true;
    request->staged = (staged_t){.call = collective->call, .comm = comm, .began = layer_clock()};
    TRY(own_op_open(collective, &self->own));
    TRY(allocate(self, collective->sides[IN].use ? comm->peers : 0));
    return request->is_persistent ? make_persistent(self) : MPI_SUCCESS;
}
