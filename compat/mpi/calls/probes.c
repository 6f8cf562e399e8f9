#include "exchange.h"
#include "request.h"

typedef struct {
    const char *call;
    int source, tag;
    bool blocks, takes;
    int *flag;
    MPI_Message *message;
    MPI_Status *status;
} probe_t;

static int probe_in_weir(const probe_t *probe, comm_t *comm)
{
    TRY(message_check_address(comm, probe->source, probe->tag, true));
    if ((!probe->blocks && !probe->flag) || (probe->takes && !probe->message))
        return fail(MPI_ERR_ARG, "the pointer to the flag or the message is NULL");
    bool found = false;
    weir_receipt_t receipt;
    weir_incoming_t *incoming = NULL;
    TRY(error_class_of(weir_ext_probe(comm->weir, probe->source, probe->tag, probe->blocks, &found,
                                      &receipt, probe->takes ? &incoming : NULL)));
    if (!probe->blocks)
        *probe->flag = found;
    if (found)
        status_set(probe->status, &receipt);
    else
        progress_poke_mpi();
    if (probe->takes)
        *probe->message = found ? MPI_MESSAGE_NO_PROC : MPI_MESSAGE_NULL;
    return incoming ? matched_create(comm, &receipt, incoming, probe->message) : MPI_SUCCESS;
}

static int probe_in_mpi(const probe_t *probe, MPI_Comm comm)
{
    if (probe->takes)
        return probe->blocks
                   ? PMPI_Mprobe(probe->source, probe->tag, comm, probe->message, probe->status)
                   : PMPI_Improbe(probe->source, probe->tag, comm, probe->flag, probe->message,
                                  probe->status);
    return probe->blocks ? PMPI_Probe(probe->source, probe->tag, comm, probe->status)
                         : PMPI_Iprobe(probe->source, probe->tag, comm, probe->flag, probe->status);
}

static int run(const probe_t *probe, MPI_Comm mpi)
{
    const uint64_t began = layer_clock();
    comm_t *comm = comm_of(mpi);
    int result = comm && comm->weir ? error_raise(probe->call, mpi, probe_in_weir(probe, comm))
                                    : probe_in_mpi(probe, mpi);
    requests_reap();
    if (began)
        weir_profile_count_since(began, (weir_sample_t){.operation = probe->call});
    return result;
}

int MPI_Probe(int source, int tag, MPI_Comm comm, MPI_Status *status)
{
    return run(&(probe_t){__func__, source, tag, true, false, NULL, NULL, status}, comm);
}

int MPI_Iprobe(int source, int tag, MPI_Comm comm, int *flag, MPI_Status *status)
{
    return run(&(probe_t){__func__, source, tag, false, false, flag, NULL, status}, comm);
}

int MPI_Mprobe(int source, int tag, MPI_Comm comm, MPI_Message *message, MPI_Status *status)
{
    return run(&(probe_t){__func__, source, tag, true, true, NULL, message, status}, comm);
}

int MPI_Improbe(int source, int tag, MPI_Comm comm, int *flag, MPI_Message *message,
                MPI_Status *status)
{
    return run(&(probe_t){__func__, source, tag, false, true, flag, message, status}, comm);
}
