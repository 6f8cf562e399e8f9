/* Turns what MPI_Type_get_contents says into a layout. */
#include "data/datatype.h"

#include <stdlib.h>

/* A constructor's arguments, to be read in their order. MPI 4's constructors with large counts
 * keep all counts, sizes and displacements in `larges`. */
typedef struct {
    int combiner;
    bool is_large;
    MPI_Count type_count;
    void *memory;
    int *ints;
    MPI_Aint *addresses;
    MPI_Count *larges;
    MPI_Datatype *types;
} contents_t;

typedef struct {
    MPI_Count ints, addresses, larges, types;
    int combiner;
} envelope_t;

static envelope_t envelope_of(MPI_Datatype type)
{
    envelope_t is = {0};
#if MPI_VERSION >= 4
    PMPI_Type_get_envelope_c(type, &is.ints, &is.addresses, &is.larges, &is.types, &is.combiner);
#else
    int counts[3] = {0};
    PMPI_Type_get_envelope(type, &counts[0], &counts[1], &counts[2], &is.combiner);
    is = (envelope_t){counts[0], counts[1], 0, counts[2], is.combiner};
#endif
    return is;
}

static bool is_predefined(int combiner)
{
    return combiner == MPI_COMBINER_NAMED || combiner == MPI_COMBINER_F90_REAL ||
           combiner == MPI_COMBINER_F90_COMPLEX || combiner == MPI_COMBINER_F90_INTEGER;
}

static int read_contents(MPI_Datatype type, envelope_t is, contents_t *contents)
{
    MPI_Count *memory = calloc((size_t)(is.ints + is.addresses + is.larges + is.types), 8);
    if (!memory)
        return fail_memory("a datatype");
    *contents = (contents_t){.combiner = is.combiner,
                             .is_large = is.larges > 0,
                             .type_count = is.types,
                             .memory = memory,
                             .larges = memory,
                             .addresses = (MPI_Aint *)(memory + is.larges),
                             .types = (MPI_Datatype *)(memory + is.larges + is.addresses),
                             .ints = (int *)(memory + is.larges + is.addresses + is.types)};
#if MPI_VERSION >= 4
    PMPI_Type_get_contents_c(type, is.ints, is.addresses, is.larges, is.types, contents->ints,
                             contents->addresses, contents->larges, contents->types);
#else
    PMPI_Type_get_contents(type, (int)is.ints, (int)is.addresses, (int)is.types, contents->ints,
                           contents->addresses, contents->types);
#endif
    return MPI_SUCCESS;
}

static void free_contents(contents_t *contents)
{
    for (MPI_Count i = 0; i < contents->type_count; i++)
        if (!is_predefined(envelope_of(contents->types[i]).combiner))
            PMPI_Type_free(&contents->types[i]);
    free(contents->memory);
}

static int64_t next_count(contents_t *contents)
{
    return contents->is_large ? *contents->larges++ : *contents->ints++;
}

static int64_t next_address(contents_t *contents)
{
    return contents->is_large ? *contents->larges++ : *contents->addresses++;
}

/* Returns a reader of the next `count` counts, and moves past them. */
static contents_t next_counts(contents_t *contents, int64_t count)
{
    contents_t reader = *contents;
    if (contents->is_large)
        contents->larges += count;
    else
        contents->ints += count;
    return reader;
}

static int64_t count_at(const contents_t *reader, int64_t index)
{
    return reader->is_large ? reader->larges[index] : reader->ints[index];
}

static int64_t extent_of(MPI_Datatype type)
{
    MPI_Count lower = 0;
    MPI_Count extent = 0;
    PMPI_Type_get_extent_x(type, &lower, &extent);
    return extent;
}

/* Constructors --------------------------------------------------------------------------------- */

static int flatten(layout_t *layout, MPI_Datatype type, part_t *part);

/* Only the pairs for MPI_MINLOC can have a hole, which lies before their int. */
static part_t predefined(layout_t *layout, MPI_Datatype type)
{
    MPI_Count size = 0;
    PMPI_Type_size_x(type, &size);
    if (size)
        layout->element = !layout->element || layout->element == type ? type : MPI_DATATYPE_NULL;
    if (type != MPI_SHORT_INT)
        return part_run((uint64_t)size);
    sequence_t pair = {0};
    sequence_add(layout, &pair, part_run(sizeof(short)));
    sequence_add(layout, &pair, part_shift(part_run(sizeof(int)), _Alignof(int)));
    return sequence_close(layout, &pair);
}

static part_t vector(layout_t *layout, contents_t *contents, part_t old, int64_t extent)
{
    int64_t count = next_count(contents);
    part_t block = part_repeat(layout, old, next_count(contents), extent);
    bool in_elements = contents->combiner == MPI_COMBINER_VECTOR;
    return part_repeat(layout, block, count,
                       in_elements ? next_count(contents) * extent : next_address(contents));
}

static part_t indexed(layout_t *layout, contents_t *contents, part_t old, int64_t extent)
{
    const int combiner = contents->combiner;
    bool has_one_length =
        combiner == MPI_COMBINER_INDEXED_BLOCK || combiner == MPI_COMBINER_HINDEXED_BLOCK;
    bool in_elements = combiner == MPI_COMBINER_INDEXED || combiner == MPI_COMBINER_INDEXED_BLOCK;
    int64_t count = next_count(contents);
    contents_t lengths = next_counts(contents, has_one_length ? 1 : count);
    sequence_t blocks = {0};
    for (int64_t i = 0; i < count; i++) {
        part_t block = part_repeat(layout, old, count_at(&lengths, has_one_length ? 0 : i), extent);
        sequence_add(layout, &blocks,
                     part_shift(block, in_elements ? next_count(contents) * extent
                                                   : next_address(contents)));
    }
    return sequence_close(layout, &blocks);
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as the datatype's nesting */
static int structure(layout_t *layout, contents_t *contents, part_t *part)
{
    int64_t count = next_count(contents);
    contents_t lengths = next_counts(contents, count);
    sequence_t members = {0};
    int error = MPI_SUCCESS;
    for (int64_t i = 0; i < count && error == MPI_SUCCESS; i++) {
        part_t member = part_run(0);
        if (count_at(&lengths, i))
            error = flatten(layout, contents->types[i], &member);
        member = part_repeat(layout, member, count_at(&lengths, i), extent_of(contents->types[i]));
        sequence_add(layout, &members, part_shift(member, next_address(contents)));
    }
    *part = sequence_close(layout, &members);
    return error;
}

static part_t subarray(layout_t *layout, contents_t *contents, part_t part, int64_t stride)
{
    const int dimensions = *contents->ints++;
    contents_t sizes = next_counts(contents, dimensions);
    contents_t lengths = next_counts(contents, dimensions);
    contents_t starts = next_counts(contents, dimensions);
    for (int i = 0; i < dimensions; i++) {
        int axis = *contents->ints == MPI_ORDER_C ? dimensions - 1 - i : i;
        part = part_repeat(layout, part, count_at(&lengths, axis), stride);
        part = part_shift(part, count_at(&starts, axis) * stride);
        stride *= count_at(&sizes, axis);
    }
    return part;
}

/* The cells of one axis that a process gets, when blocks of them are dealt out in turn. */
static part_t deal(layout_t *layout, part_t cell, int64_t stride, int64_t cells, int64_t block,
                   int64_t processes, int64_t place)
{
    const int64_t first = place * block;
    const int64_t period = processes * block;
    const int64_t whole = cells >= first + block ? (cells - first - block) / period + 1 : 0;
    const int64_t last = first + whole * period;
    sequence_t share = {0};
    part_t blocks =
        part_repeat(layout, part_repeat(layout, cell, block, stride), whole, period * stride);
    sequence_add(layout, &share, part_shift(blocks, first * stride));
    if (last < cells)
        sequence_add(layout, &share,
                     part_shift(part_repeat(layout, cell, cells - last, stride), last * stride));
    return sequence_close(layout, &share);
}

static part_t darray(layout_t *layout, contents_t *contents, part_t part, int64_t stride)
{
    const int rank = contents->ints[1];
    const int dimensions = contents->ints[2];
    contents->ints += 3;
    contents_t sizes = next_counts(contents, dimensions);
    const int *distributions = contents->ints;
    const int *blocks = distributions + dimensions;
    const int *grid = blocks + dimensions;
    for (int i = 0; i < dimensions; i++) {
        int axis = grid[dimensions] == MPI_ORDER_C ? dimensions - 1 - i : i;
        int place = rank;
        for (int later = axis + 1; later < dimensions; later++)
            place /= grid[later];
        int64_t cells = count_at(&sizes, axis);
        int64_t block = blocks[axis];
        if (distributions[axis] == MPI_DISTRIBUTE_NONE || block == MPI_DISTRIBUTE_DFLT_DARG)
            block = distributions[axis] == MPI_DISTRIBUTE_CYCLIC
                        ? 1
                        : (cells + grid[axis] - 1) / grid[axis];
        part = deal(layout, part, stride, cells, block, grid[axis], place % grid[axis]);
        stride *= cells;
    }
    return part;
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static int follow(layout_t *layout, contents_t *contents, part_t *part)
{
    if (contents->combiner == MPI_COMBINER_STRUCT)
        return structure(layout, contents, part);
    TRY(flatten(layout, contents->types[0], part));
    const int64_t extent = extent_of(contents->types[0]);
    switch (contents->combiner) {
    case MPI_COMBINER_DUP:
    case MPI_COMBINER_RESIZED:
        break;
    case MPI_COMBINER_CONTIGUOUS:
        *part = part_repeat(layout, *part, next_count(contents), extent);
        break;
    case MPI_COMBINER_VECTOR:
    case MPI_COMBINER_HVECTOR:
        *part = vector(layout, contents, *part, extent);
        break;
    case MPI_COMBINER_INDEXED:
    case MPI_COMBINER_HINDEXED:
    case MPI_COMBINER_INDEXED_BLOCK:
    case MPI_COMBINER_HINDEXED_BLOCK:
        *part = indexed(layout, contents, *part, extent);
        break;
    case MPI_COMBINER_SUBARRAY:
        *part = subarray(layout, contents, *part, extent);
        break;
    case MPI_COMBINER_DARRAY:
        *part = darray(layout, contents, *part, extent);
        break;
    default:
        return fail(MPI_ERR_TYPE, "the datatype has the unknown combiner %d", contents->combiner);
    }
    return MPI_SUCCESS;
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static int flatten(layout_t *layout, MPI_Datatype type, part_t *part)
{
    MPI_Count size = 0;
    PMPI_Type_size_x(type, &size);
    const envelope_t envelope = envelope_of(type);
    if (size == 0 || is_predefined(envelope.combiner)) {
        *part = predefined(layout, type);
        return MPI_SUCCESS;
    }
    contents_t contents;
    TRY(read_contents(type, envelope, &contents));
    int error = follow(layout, &contents, part);
    free_contents(&contents);
    if (error == MPI_SUCCESS && !layout->lacks_memory && part_bytes(part) != (uint64_t)size)
        return fail(MPI_ERR_TYPE, "the MPI's description of the datatype does not give its size");
    return error;
}

int datatype_flatten(MPI_Datatype type, layout_t **layout)
{
    part_t whole = part_run(0);
    *layout = layout_create();
    if (!*layout)
        return fail_memory("a datatype");
    int error = flatten(*layout, type, &whole);
    if (error == MPI_SUCCESS)
        return layout_finish(*layout, whole, extent_of(type));
    layout_release(*layout);
    return error;
}
