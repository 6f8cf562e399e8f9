/* Fortran's transfers and halos have C's layout, but their first axis is the fastest. A list's
 * indices are ints, from 1. */
#include "array.h"
#include "error.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Transfers ------------------------------------------------------------------------------------ */

/* In place of a transfer's dimensions. Its `buf` then says why, for weir_plan_create to report. */
enum { REFUSED = WEIR_LIST - 1 };

static const char *describe_list(weir_transfer_t *transfer, const CFI_cdesc_t *buf,
                                 const CFI_cdesc_t *indices)
{
    if (!indices->base_addr)
        return "has indices that are a null pointer";
    if (!weir_f_array_is_contiguous(buf) || !weir_f_array_is_contiguous(indices))
        return "is a list, so it and its indices must be contiguous";
    transfer->dimensions = WEIR_LIST;
    transfer->indices = indices->base_addr;
    transfer->index_count = weir_f_array_count(indices);
    const size_t count = weir_f_array_count(buf);
    for (size_t i = 0; i < transfer->index_count; i++)
        if ((size_t)weir_f_array_int(indices, i) - 1 >= count)
            return "has an index outside 1 to its size";
    return NULL;
}

/* Axes that continue the one before are merged with it, so most sections of any rank fit. */
static const char *describe_section(weir_transfer_t *transfer, const CFI_cdesc_t *buf)
{
    if (weir_f_array_is_contiguous(buf)) {
        transfer->element_bytes *= weir_f_array_count(buf);
        return NULL;
    }
    for (int axis = 0; axis < buf->rank; axis++) {
        const int last = transfer->dimensions - 1;
        const size_t count = weir_f_array_extent(buf, axis);
        const ptrdiff_t stride = buf->dim[axis].sm;
        if (count == 1)
            continue;
        if (last >= 0 && stride == transfer->strides[last] * (ptrdiff_t)transfer->counts[last]) {
            transfer->counts[last] *= count;
        } else if (transfer->dimensions == WEIR_MOST_DIMENSIONS) {
            return "has more than four axes with strides of their own";
        } else {
            transfer->counts[transfer->dimensions] = count;
            transfer->strides[transfer->dimensions++] = stride;
        }
    }
    return NULL;
}

weir_transfer_t weir_f_transfer(weir_direction_t direction, const CFI_cdesc_t *buf, int peer,
                                int tag, const CFI_cdesc_t *indices)
{
    weir_transfer_t transfer = {.size = sizeof transfer,
                                .direction = direction,
                                .peer = peer,
                                .tag = tag,
                                .buf = buf->base_addr,
                                .element_bytes = buf->elem_len};
    const char *fault = weir_f_array_fault(buf);
    if (!fault)
        fault = indices ? describe_list(&transfer, buf, indices) : describe_section(&transfer, buf);
    return fault ? (weir_transfer_t){.dimensions = REFUSED, .buf = (void *)fault} : transfer;
}

/* `indices` has room for those of a list. */
static weir_transfer_t transfer_for_c(const weir_transfer_t *given, size_t *indices)
{
    weir_transfer_t transfer = *given;
    const int axes = given->dimensions <= WEIR_MOST_DIMENSIONS ? given->dimensions : 0;
    for (int axis = 0; axis < axes; axis++) {
        transfer.counts[axis] = given->counts[axes - 1 - axis];
        transfer.strides[axis] = given->strides[axes - 1 - axis];
    }
    if (given->dimensions == WEIR_LIST && given->indices) {
        for (size_t i = 0; i < given->index_count; i++)
            indices[i] = (size_t)((const int *)given->indices)[i] - 1;
        transfer.indices = indices;
    }
    return transfer;
}

/* One allocation, with the lists' indices behind the transfers. */
static weir_transfer_t *transfers_for_c(const weir_transfer_t *given, size_t count)
{
    size_t index_count = 0;
    for (size_t i = 0; i < count; i++) {
        if (given[i].dimensions == REFUSED)
            weir_f_refuse("the array of transfers(%zu) %s", i + 1, (const char *)given[i].buf);
        index_count += given[i].index_count;
    }
    weir_transfer_t *transfers = malloc(count * sizeof *transfers + index_count * sizeof(size_t));
    if (!transfers) {
        weir_f_refuse("out of memory for the transfers");
        return NULL;
    }
    size_t *indices = (size_t *)(transfers + count);
    for (size_t i = 0; i < count; indices += given[i++].index_count)
        transfers[i] = transfer_for_c(&given[i], indices);
    return transfers;
}

void weir_f_plan_create(const CFI_cdesc_t *transfers, weir_comm_t **comm, weir_plan_t **plan,
                        int *ierror)
{
    const array_t given = weir_f_array("transfers", transfers);
    weir_transfer_t *converted = given.count ? transfers_for_c(given.at, given.count) : NULL;
    CALL_COLLECTIVE(weir_plan_create, given.count, converted, *comm, plan);
    free(converted);
}

/* Halos ---------------------------------------------------------------------------------------- */

static int axes_of(const weir_halo_t *halo)
{
    if (halo->dimensions >= 1 && halo->dimensions <= WEIR_MOST_DIMENSIONS)
        return halo->dimensions;
    weir_f_refuse("a halo has 1 to 4 axes, and each of its lists needs a value for each axis");
    return 0;
}

/* Where the library's text names an axis as C does, says it again in Fortran's way. */
static void renumber_axis(const char *error, int axes)
{
    const char *text = strstr(error, "weir_plan_create_halo: halo->");
    char member[16];
    char axis = 0;
    int length = 0;
    if (text && sscanf(text, "%*s halo->%15[a-z][%c]%n", member, &axis, &length) == 2)
        weir_f_refuse("%.*s%s(%d)%s", (int)(text - error), error, member, axes - (axis - '0'),
                      text + length);
}

static void create_halo(const weir_halo_t *given, weir_comm_t **comm, weir_plan_t **plan,
                        int *ierror)
{
    weir_halo_t halo = *given;
    for (int axis = 0, from = axes_of(given) - 1; from >= 0; axis++, from--) {
        halo.ranks[axis] = given->ranks[from];
        halo.periodic[axis] = given->periodic[from];
        halo.cells[axis] = given->cells[from];
        halo.ghosts[axis] = given->ghosts[from];
        halo.allocated[axis] = given->allocated[from];
    }
    if (weir_f_has_refused())
        weir_comm_abort(*comm);
    const weir_status_t status =
        weir_f_has_refused() ? WEIR_ERR_ARGUMENT : weir_plan_create_halo(&halo, *comm, plan);
    if (status == WEIR_ERR_ARGUMENT)
        renumber_axis(weir_last_error(), halo.dimensions);
    weir_f_end("weir_plan_create_halo", status, ierror);
}

void weir_f_plan_create_halo(const weir_halo_t *given, size_t element_bytes,
                             const CFI_cdesc_t *fields, weir_comm_t **comm, weir_plan_t **plan,
                             int *ierror)
{
    const array_t list = weir_f_array("fields", fields);
    weir_halo_t halo = *given;
    halo.element_bytes = element_bytes;
    halo.field_count = list.count;
    halo.fields = list.at;
    create_halo(&halo, comm, plan, ierror);
}

static void take_shape(weir_halo_t *halo, const CFI_cdesc_t *field)
{
    if (axes_of(halo) != field->rank) {
        weir_f_refuse("the halo has %d axes, but field has %d", halo->dimensions, field->rank);
        return;
    }
    for (int axis = 0; axis < field->rank; axis++) {
        const size_t extent = weir_f_array_extent(field, axis);
        if (halo->ghosts[axis] >= (extent + 1) / 2)
            weir_f_refuse("axis %d of field has %zu elements, which leaves no cell between ghosts "
                          "of depth %td",
                          axis + 1, extent, (ptrdiff_t)halo->ghosts[axis]);
        if (!halo->cells[axis])
            halo->cells[axis] = extent - 2 * halo->ghosts[axis];
        halo->allocated[axis] = extent;
    }
}

void weir_f_plan_create_halo_array(const weir_halo_t *given, const CFI_cdesc_t *field,
                                   weir_comm_t **comm, weir_plan_t **plan, int *ierror)
{
    const array_t array = weir_f_array("field", field);
    weir_halo_t halo = *given;
    halo.element_bytes = field->elem_len;
    halo.field_count = 1;
    halo.fields = &array.at;
    take_shape(&halo, field);
    create_halo(&halo, comm, plan, ierror);
}

/* Running -------------------------------------------------------------------------------------- */

void weir_f_plan_destroy(weir_plan_t **plan, int *ierror)
{
    CALL_AND_CLEAR(weir_plan_destroy, plan);
}

void weir_f_plan_bind(weir_plan_t **plan, const CFI_cdesc_t *buffers, int *ierror)
{
    const array_t list = weir_f_array("buffers", buffers);
    CALL(weir_plan_bind, *plan, list.count, list.at);
}

void weir_f_plan_reverse(weir_plan_t **plan, weir_type_t type, weir_op_t op, weir_plan_t **reverse,
                         int *ierror)
{
    CALL(weir_plan_reverse, *plan, type, op, reverse);
}

void weir_f_plan_set_name(weir_plan_t **plan, const char *name, int *ierror)
{
    CALL(weir_plan_set_name, *plan, name);
}

void weir_f_plan_start(weir_plan_t **plan, weir_stream_t **stream, int *ierror)
{
    CALL(weir_plan_start, *plan, *stream);
}

void weir_f_plan_wait(weir_plan_t **plan, weir_stream_t **stream, int *ierror)
{
    CALL(weir_plan_wait, *plan, *stream);
}

void weir_f_plan_run(weir_plan_t **plan, weir_stream_t **stream, int *ierror)
{
    CALL(weir_plan_run, *plan, *stream);
}
