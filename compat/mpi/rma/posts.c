#include "rma/posts.h"

#include "rma/window.h"

#include <stdlib.h>

/* Where a rank of a window receives its posts. No other window of that rank has the tag. */
typedef struct {
    int world_rank, tag;
} address_t;

typedef struct {
    weir_link_t link;
    int tag;
    MPI_Group group;
    address_t *addresses;
} posts_t;

static MPI_Comm world = MPI_COMM_NULL; /* a copy, if the layer sends posts */
static int key = MPI_KEYVAL_INVALID;
static weir_link_t unused; /* with their tags */
static int tags;

static posts_t *take(void)
{
    layer_lock();
    weir_link_t *link = weir_list_pop(&unused);
    posts_t *posts = link ? weir_container_of(link, posts_t, link) : calloc(1, sizeof *posts);
    if (posts && !link)
        posts->tag = tags++;
    layer_unlock();
    return posts;
}

static int give_back(MPI_Win win, int its_key, void *value, void *extra)
{
    posts_t *posts = value;
    (void)win;
    (void)its_key;
    (void)extra;
    PMPI_Group_free(&posts->group);
    free(posts->addresses);
    layer_lock();
    weir_list_append(&unused, &posts->link);
    layer_unlock();
    return MPI_SUCCESS;
}

void posts_start(void)
{
#ifdef OPEN_MPI
    const bool is_needed = false;
#else
    const bool is_needed = progress_has_threads_in_mpi();
#endif
    if (!is_needed)
        return;
    PMPI_Comm_dup(MPI_COMM_WORLD, &world);
    PMPI_Win_create_keyval(MPI_WIN_NULL_COPY_FN, give_back, &key, NULL);
}

void posts_stop(void)
{
    if (world == MPI_COMM_NULL)
        return;
    PMPI_Win_free_keyval(&key);
    PMPI_Comm_free(&world);
}

void posts_adopt(MPI_Win win, const comm_t *comm)
{
    if (world == MPI_COMM_NULL || !comm || !comm_is_all_layered(comm))
        return;
    address_t *addresses = malloc((size_t)comm->size * sizeof *addresses);
    posts_t *posts = addresses ? take() : NULL;
    if (!posts) {
        free(addresses);
        weir_log(WEIR_LOG_WARN, "out of memory for a window"); /* its peers would wait for posts */
        PMPI_Abort(comm->mpi, MPI_ERR_NO_MEM);
        return;
    }
    posts->addresses = addresses;
    const address_t own = {comm_world->rank, posts->tag};
    PMPI_Allgather(&own, 2, MPI_INT, addresses, 2, MPI_INT, comm->mpi);
    PMPI_Comm_group(comm->mpi, &posts->group);
    PMPI_Win_set_attr(win, key, posts);
}

/* NULL if the call is left to the MPI. */
static const posts_t *posts_of(MPI_Win win, int assertion)
{
    const posts_t *posts = NULL;
    if (world != MPI_COMM_NULL && win != MPI_WIN_NULL && !(assertion & MPI_MODE_NOCHECK))
        PMPI_Win_get_attr(win, key, &posts, &(int){0});
    return posts;
}

static int send_post(const posts_t *posts, int rank)
{
    const address_t to = posts->addresses[rank];
    MPI_Request request = MPI_REQUEST_NULL;
    TRY(PMPI_Isend(NULL, 0, MPI_BYTE, to.world_rank, to.tag, world, &request));
    return PMPI_Request_free(&request);
}

static int receive_post(const posts_t *posts, int rank)
{
    return PMPI_Recv(NULL, 0, MPI_BYTE, posts->addresses[rank].world_rank, posts->tag, world,
                     MPI_STATUS_IGNORE);
}

static int for_each_rank(const posts_t *posts, MPI_Group group,
                         int (*visit)(const posts_t *posts, int rank))
{
    int *ranks = NULL;
    int count = 0;
    int error = window_translate(posts->group, group, &ranks, &count);
    for (int i = 0; i < count && error == MPI_SUCCESS; i++)
        error = visit(posts, ranks[i]);
    free(ranks);
    return error;
}

int posts_send(MPI_Group group, int assertion, MPI_Win win)
{
    const posts_t *posts = posts_of(win, assertion);
    if (!posts)
        return PMPI_Win_post(group, assertion, win);
    TRY(PMPI_Win_post(group, assertion | MPI_MODE_NOCHECK, win));
    return window_raise("MPI_Win_post", win, for_each_rank(posts, group, send_post));
}

/* MPICH's call comes first, so that a wrong one fails and does not wait. It touches no target. */
int posts_await(MPI_Group group, int assertion, MPI_Win win)
{
    const posts_t *posts = posts_of(win, assertion);
    if (!posts)
        return PMPI_Win_start(group, assertion, win);
    TRY(PMPI_Win_start(group, assertion | MPI_MODE_NOCHECK, win));
    return window_raise("MPI_Win_start", win, for_each_rank(posts, group, receive_post));
}
