#include "collective/own_op.h"

#include <stdlib.h>
#include <string.h>

static weir_link_t all;

/* Operands ------------------------------------------------------------------------------------- */

int own_op_pack(const own_op_t *self, char *packed)
{
    memset(packed + self->operand.bytes, 0, self->stride - self->operand.bytes);
    return view_pack(&self->operand, &(pack_buf_t){packed, NULL});
}

static int apply_in_place(const own_op_t *self, const void *in, void *inout)
{
#if MPI_VERSION >= 4
    const int result = PMPI_Reduce_local_c(in, inout, self->count, self->type, self->op);
#else
    const int result = PMPI_Reduce_local(in, inout, (int)self->count, self->type, self->op);
#endif
    return result == MPI_SUCCESS ? result : fail(MPI_ERR_OP, "the MPI refused the operation");
}

/* The operation takes data as the datatype lays them out. */
static int apply(const own_op_t *self, char *in, char *inout)
{
    const view_t *view = &self->operand;
    if (view_is_run(view) && !view->part.low)
        return apply_in_place(self, in, inout);
    const size_t width =
        weir_round_up(view->part.high - view->part.low + OWN_OP_ALIGNMENT, OWN_OP_ALIGNMENT);
    char *room = calloc(2, width);
    if (!room)
        return fail_memory("a copy on the host as wide as the datatype");
    const uintptr_t base =
        (uintptr_t)room + (uintptr_t)view_lowest_byte(view) % OWN_OP_ALIGNMENT - view->part.low;
    layout_copy(view->layout, &view->part.node, base, view->bytes, in, true);
    layout_copy(view->layout, &view->part.node, base + width, view->bytes, inout, true);
    const int error = apply_in_place(self, (void *)base, (void *)(base + width));
    layout_copy(view->layout, &view->part.node, base + width, view->bytes, inout, false);
    free(room);
    return error;
}

int own_op_fold(const own_op_t *self, char *packed, size_t count)
{
    for (size_t i = 1; i < count; i++)
        TRY(apply(self, packed + (i - 1) * self->stride, packed + i * self->stride));
    if (count > 1)
        memcpy(packed, packed + (count - 1) * self->stride, self->stride);
    return MPI_SUCCESS;
}

int own_op_deliver(const own_op_t *self, char *packed, size_t count)
{
    if (!self->result_bytes)
        return MPI_SUCCESS;
    TRY(own_op_fold(self, packed, count));
    return view_unpack(&self->result, &(pack_buf_t){packed + self->result_start, NULL},
                       self->result_bytes);
}

/* Making and freeing --------------------------------------------------------------------------- */

/* The program may free both while a reduction has them. That one then frees them in its turn. */
static bool hand_over(const MPI_Op *op, const MPI_Datatype *type)
{
    own_op_t *user = NULL;
    layer_lock();
    for (weir_link_t *link = weir_list_last(&all); link && !user;
         link = weir_list_previous(&all, link)) {
        own_op_t *each = weir_container_of(link, own_op_t, link);
        if (op ? each->op == *op : type && each->type == *type)
            user = each;
    }
    if (user && op)
        user->frees_op = true;
    else if (user)
        user->frees_type = true;
    layer_unlock();
    return user;
}

int MPI_Op_free(MPI_Op *op)
{
    if (!hand_over(op, NULL))
        return PMPI_Op_free(op);
    *op = MPI_OP_NULL;
    return MPI_SUCCESS;
}

int MPI_Type_free(MPI_Datatype *type)
{
    if (!hand_over(NULL, type))
        return PMPI_Type_free(type);
    *type = MPI_DATATYPE_NULL;
    return MPI_SUCCESS;
}

void own_op_close(own_op_t *self)
{
    layer_lock();
    weir_list_remove(&self->link);
    layer_unlock();
    view_close(&self->operand);
    view_close(&self->result);
    if (self->frees_op)
        MPI_Op_free(&self->op);
    if (self->frees_type)
        MPI_Type_free(&self->type);
}

static void find_share(own_op_t *self, const collective_t *collective)
{
    const size_t element = self->operand.bytes / self->count;
    for (int rank = 0; rank <= collective->comm->rank; rank++) {
        self->result_start += rank ? self->result_bytes : 0;
        self->result_bytes =
            element * (collective->shares.at ? number_at(collective->shares, rank)
                                             : self->count / collective->comm->size);
    }
}

int own_op_open(const collective_t *collective, own_op_t *self)
{
    const side_t *in = &collective->sides[IN];
    const side_t *input = collective->sides[OUT].use ? &collective->sides[OUT] : in;
    self->op = *collective->op;
    self->type = input->type;
    self->count = input->count;
    TRY(side_view(collective->call, input, &self->operand));
    if (in->use && (collective->kind != EXSCAN || collective->comm->rank))
        TRY(side_view(collective->call, in, &self->result));
    self->stride = weir_round_up(self->operand.bytes, OWN_OP_ALIGNMENT);
    self->result_bytes = self->result.bytes;
    if (collective->kind == REDUCE_SCATTER)
        find_share(self, collective);
    layer_lock();
    weir_list_append(&all, &self->link);
    layer_unlock();
    return MPI_SUCCESS;
}

bool own_op_suits(const collective_t *collective)
{
    const comm_t *comm = collective->comm;
    MPI_Op op = *collective->op;
    return progress_must_confine(op) && op != MPI_OP_NULL && op != MPI_REPLACE && op != MPI_NO_OP &&
           side_mean_bytes(collective_input(collective)) && (comm->weir || comm_is_marked(comm));
}

int own_op_create(const collective_t *collective, request_t *request)
{
    return (collective->comm->weir ? own_op_tree_create : own_op_gather_create)(collective,
                                                                                request);
}
