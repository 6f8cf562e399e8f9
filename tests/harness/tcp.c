#include "harness/tcp.h"

#include "harness/check.h"

#include <netinet/in.h>
#include <sys/socket.h>

enum { MOST_DESCRIPTORS = 1024 };

/* Both are 0 for a descriptor that is no connection. */
typedef struct {
    in_port_t own, peer;
} ports_t;

static ports_t ports_of(int fd)
{
    struct sockaddr_in own = {0};
    struct sockaddr_in peer = {0};
    if (getsockname(fd, (struct sockaddr *)&own, &(socklen_t){sizeof own}) != 0 ||
        getpeername(fd, (struct sockaddr *)&peer, &(socklen_t){sizeof peer}) != 0 ||
        own.sin_family != AF_INET)
        return (ports_t){0};
    return (ports_t){own.sin_port, peer.sin_port};
}

static bool are_connected(const ports_t *ours, const ports_t *theirs)
{
    for (int i = 0; i < MOST_DESCRIPTORS; i++)
        for (int j = 0; ours[i].own && j < MOST_DESCRIPTORS; j++)
            if (ours[i].own == theirs[j].peer && ours[i].peer == theirs[j].own)
                return true;
    return false;
}

static void swap(const ports_t *ours, ports_t *theirs, int peer)
{
    const int bytes = MOST_DESCRIPTORS * sizeof *ours;
    PMPI_Sendrecv(ours, bytes, MPI_BYTE, peer, 0, theirs, bytes, MPI_BYTE, peer, 0, MPI_COMM_WORLD,
                  MPI_STATUS_IGNORE);
}

/* Open MPI connects two ranks only when it sends between them over TCP. So the first round makes
 * the connections, which cases that count descriptors would otherwise take for leaks. */
void check_mpi_uses_tcp(void)
{
    ports_t ours[MOST_DESCRIPTORS] = {0};
    ports_t theirs[MOST_DESCRIPTORS];
    for (int peer = 0; peer < ranks; peer++)
        swap(ours, theirs, peer);
    for (int fd = 0; fd < MOST_DESCRIPTORS; fd++)
        ours[fd] = ports_of(fd);
    for (int peer = 0; peer < ranks; peer++) {
        swap(ours, theirs, peer);
        if (peer != rank && !are_connected(ours, theirs))
            test_fail(__FILE__, __LINE__, "the MPI does not reach rank %d over TCP", peer);
    }
}
