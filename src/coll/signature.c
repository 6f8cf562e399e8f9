/* A collective's signature, as a hash and as text for errors. */
#include "base/sizes.h"
#include "coll/team.h"

#include <inttypes.h>
#include <stdio.h>

const char *const weir_collective_names[WEIR_CALLS] = {
    "weir_barrier",  "weir_broadcast", "weir_allgather",      "weir_allgatherv",
    "weir_gather",   "weir_scatter",   "weir_alltoall",       "weir_alltoallv",
    "weir_reduce",   "weir_allreduce", "weir_reduce_scatter", "weir_gatherv",
    "weir_scatterv", "weir_scan",      "weir_exscan",         "weir_dot"};

static uint64_t mix(uint64_t hash, uint64_t value)
{
    hash = (hash ^ value) * 0x9e3779b97f4a7c15;
    hash = (hash ^ hash >> 32) * 0xd6e8feb86659fd93;
    return hash ^ hash >> 32;
}

void weir_signature_digest(weir_signature_t *signature, const weir_span_t *spans, int size)
{
    uint64_t digest =
        mix(1, (uint64_t)signature->root << 32 | signature->kind << 24 | signature->type << 16 |
                   signature->op << 8 | signature->is_complex << 7 | signature->derived << 4 |
                   signature->forced);
    if (signature->kind != WEIR_ALLTOALLV)
        digest = mix(digest, signature->bytes);
    for (int rank = 0; signature->kind == WEIR_ALLGATHERV && rank < size; rank++)
        digest = mix(digest, spans[size + rank].bytes);
    signature->digest = digest;
}

uint64_t weir_balance_of(const weir_span_t *spans, int rank, int size)
{
    uint64_t balance = 0;
    for (int other = 0; other < size; other++)
        balance += mix(mix(1, rank * size + other), spans[other].bytes) -
                   mix(mix(1, other * size + rank), spans[size + other].bytes);
    return balance;
}

enum { DESCRIPTION_BYTES = 150 };

static void describe(const weir_signature_t *signature, char *text)
{
    const unsigned kind = signature->kind;
    const unsigned call = weir_call_of(signature);
    const unsigned type = signature->type + (signature->is_complex ? WEIR_C64 - WEIR_F32 : 0);
    char sizes[80] = "";
    char root[24] = "";
    char forced[32] = "";
    if (call == WEIR_DOT)
        snprintf(sizes, sizeof sizes, ", with a batch of %" PRIu64,
                 signature->bytes / sizeof(weir_accumulator_t));
    else if (weir_is_reduction(kind))
        snprintf(sizes, sizeof sizes, ", count %" PRIu64 ", WEIR_%s, WEIR_%s",
                 signature->bytes / weir_max(weir_type_bytes(type), 1), weir_type_name(type),
                 weir_op_name(signature->op));
    else if (weir_is_uneven(kind))
        snprintf(sizes, sizeof sizes, ", blocks of up to %" PRIu64 " bytes with checksum %04x",
                 signature->bytes, (unsigned)(signature->digest >> 48));
    else if (kind != WEIR_BARRIER)
        snprintf(sizes, sizeof sizes, ", %" PRIu64 " bytes", signature->bytes);
    if (weir_has_root(call))
        snprintf(root, sizeof root, ", root %d", signature->root);
    if (signature->forced != WEIR_AUTO)
        snprintf(forced, sizeof forced, ", set to %s", weir_algorithm_names[signature->forced]);
    snprintf(text, DESCRIPTION_BYTES, "%s%s%s%s", weir_collective_names[call], sizes, root, forced);
}

weir_status_t weir_signatures_differ(const weir_signature_t *own, int rank,
                                     const weir_signature_t *other, int other_rank)
{
    char texts[2][DESCRIPTION_BYTES];
    describe(own, texts[0]);
    describe(other, texts[1]);
    return weir_fail(WEIR_ERR_ARGUMENT, "the ranks disagree: rank %d called %s; rank %d called %s",
                     rank, texts[0], other_rank, texts[1]);
}
