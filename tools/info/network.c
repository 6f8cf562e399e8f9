#include "network.h"

#include "fatal.h"
#include "pairs.h"
#include "table.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Zeroed beyond its texts, so that like ranks have the same bytes. */
typedef struct {
    char transport[32], adapter[96], gpudirect[16];
    char reason[256];
    bool has_gpudirect;
} port_t;

enum { SENDER = 1, RECEIVER = 2, NO_PAIR = 4 };

const char *network_part(const job_t *job, weir_network_part_t part)
{
    const char *text = NULL;
    must_weir(weir_info_network(job->comm, job->stream ?: WEIR_NOW, part, &text));
    return text;
}

bool network_has_gpudirect(const job_t *job)
{
    return strncmp(network_part(job, WEIR_NETWORK_GPUDIRECT), "on", strlen("on")) == 0;
}

static void describe_own(const job_t *job, port_t *port)
{
    const char *adapter = network_part(job, WEIR_NETWORK_ADAPTER);
    memset(port, 0, sizeof *port);
    snprintf(port->transport, sizeof port->transport, "%s",
             network_part(job, WEIR_NETWORK_TRANSPORT));
    snprintf(port->adapter, sizeof port->adapter, "%s", *adapter ? adapter : "the MPI's choice");
    snprintf(port->gpudirect, sizeof port->gpudirect, "%s",
             network_part(job, WEIR_NETWORK_GPUDIRECT));
    snprintf(port->reason, sizeof port->reason, "%s", network_part(job, WEIR_NETWORK_REASON));
    port->has_gpudirect = network_has_gpudirect(job);
}

static void print_ports(const job_t *job, const port_t *ports)
{
    words_t cells = words_split("ranks transport adapter GPUDirect", " ");
    int columns = cells.count;
    for (int first = 0; first < job->size; first++) {
        const port_t *port = &ports[first];
        const char *ranks = job_ranks_alike(job, ports, sizeof *port, first);
        if (!ranks)
            continue;
        words_add(&cells, ranks);
        words_add(&cells, port->transport);
        words_add(&cells, port->adapter);
        words_add(&cells,
                  text_format("%s%s%s", port->gpudirect, *port->reason ? ": " : "", port->reason));
    }
    puts("\nNetwork");
    table_print(&cells, columns, "  ");
}

static void print_pairs(const job_t *job, const port_t *ports)
{
    static const char *const names[] = {"at neither end", "at the sender", "at the receiver",
                                        "at both ends"};
    const size_t size = job->size;
    unsigned char *matrix = must_allocate(size * size);
    bool has_any = false;
    for (size_t i = 0; i < size * size; i++) {
        const int ends =
            SENDER * ports[i / size].has_gpudirect + RECEIVER * ports[i % size].has_gpudirect;
        matrix[i] = (unsigned char)(job->all_links[i] == WEIR_INFO_OTHER_NODE ? ends : NO_PAIR);
        has_any |= matrix[i] & (SENDER | RECEIVER);
    }
    words_t cells = words_split("from to GPUDirect", " ");
    int columns = cells.count;
    for (int ends = SENDER | RECEIVER; has_any && ends >= 0; ends--)
        pairs_add_rows(&cells, matrix, job->size, ends, names[ends]);
    if (has_any) {
        puts("\nGPUDirect RDMA");
        table_print(&cells, columns, "  ");
    }
    free(matrix);
}

void network_print(const job_t *job)
{
    port_t own;
    if (job->rounds.nodes == 1)
        return;
    describe_own(job, &own);
    const port_t *ports = job_gather(job, &own, sizeof own);
    if (!ports)
        return;
    print_ports(job, ports);
    print_pairs(job, ports);
    fflush(stdout);
}
