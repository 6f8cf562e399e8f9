#include "doorbell.h"

#include "fatal.h"
#include "gpu.h"
#include "network.h"
#include "table.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    char text[512];
} state_t;

static bool is_in_state(const job_t *job, const char *state)
{
    return strncmp(network_part(job, WEIR_NETWORK_DOORBELL), state, strlen(state)) == 0;
}

const char *doorbell_try(const job_t *job)
{
    enum { WINDOW_BYTES = 64 };
    weir_window_t *window = NULL;
    if (!job->stream)
        return job->gpu_absence;
    must_weir(weir_window_create(gpu_allocate(WINDOW_BYTES), WINDOW_BYTES, job->comm, &window));
    must_weir(weir_window_destroy(window));
    const char *reason = network_part(job, WEIR_NETWORK_DOORBELL_REASON);
    return *reason ? reason : is_in_state(job, "on") ? NULL : "no rank on another node has one";
}

void doorbell_print(const job_t *job)
{
    int is_wanted = !is_in_state(job, "off");
    MPI_Allreduce(MPI_IN_PLACE, &is_wanted, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
    if (!is_wanted)
        return;
    state_t own = {""};
    const char *reason = doorbell_try(job);
    snprintf(own.text, sizeof own.text, "%s%s%s", network_part(job, WEIR_NETWORK_DOORBELL),
             reason ? ": " : "", reason ?: "");
    const state_t *states = job_gather(job, &own, sizeof own);
    if (!states)
        return;
    words_t cells = words_split("ranks state", " ");
    int columns = cells.count;
    for (int first = 0; first < job->size; first++) {
        const char *ranks = job_ranks_alike(job, states, sizeof own, first);
        if (!ranks)
            continue;
        words_add(&cells, ranks);
        words_add(&cells, states[first].text);
    }
    puts("\nDoorbell");
    table_print(&cells, columns, "  ");
    fflush(stdout);
}
