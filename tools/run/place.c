#include "place.h"

#include "command.h"
#include "complain.h"
#include "map_check.h"
#include "mps.h"
#include "own_rank.h"
#include "placement.h"
#include "table.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static void bind_to(hwloc_topology_t topology, const placement_t *placement)
{
    hwloc_bitmap_t set = hwloc_bitmap_alloc();
    hwloc_bitmap_list_sscanf(set, placement->cpus);
    if (hwloc_set_cpubind(topology, set, HWLOC_CPUBIND_THREAD) != 0)
        fail(EXIT_FAILURE, "cannot bind to CPUs %s: %m: see --no-bind", placement->cpus);
    if (placement->numa_node >= 0) {
        /* Not strictly: a full node spills over. Containers often forbid the call. */
        hwloc_bitmap_only(set, placement->numa_node);
        if (hwloc_set_membind(topology, set, HWLOC_MEMBIND_BIND,
                              HWLOC_MEMBIND_THREAD | HWLOC_MEMBIND_BYNODESET) != 0 &&
            hwloc_get_nbobjs_by_type(topology, HWLOC_OBJ_NUMANODE) > 1)
            complain("cannot prefer NUMA node %d: %m", placement->numa_node);
    }
    hwloc_bitmap_free(set);
}

static void set_numbers(const char *names, int number)
{
    words_t words = words_split(names, " ");
    for (int i = 0; i < words.count; i++)
        setenv(words.items[i], text_format("%d", number), true);
}

static void tell_place(const placement_t *placement, const rank_t *rank)
{
    set_numbers("OMPI_COMM_WORLD_LOCAL_RANK MV2_COMM_WORLD_LOCAL_RANK MPI_LOCALRANKID LOCAL_RANK",
                rank->local);
    if (placement->gpu >= 0)
        set_numbers("WEIR_GPU USE_GPU COMM_USE_GPU_ID", placement->gpu);
    if (placement->adapter)
        setenv("UCX_NET_DEVICES", placement->adapter, true);
}

static void prepend(const char *variable, const char *entry)
{
    const char *rest = getenv(variable);
    setenv(variable, rest && *rest ? text_format("%s:%s", entry, rest) : entry, true);
}

static void preload(const char *library)
{
    /* LD_PRELOAD cannot hold a space, but the search path can. */
    if (strchr(library, ' ')) {
        prepend("LD_LIBRARY_PATH", dirname(text_format("%s", library)));
        library = strrchr(library, '/') + 1;
    }
    prepend("LD_PRELOAD", library);
}

static void prepare_libraries(const options_t *options)
{
    /* A kernel that is loaded lazily waits for every stream, even one that waits for it. */
    setenv("CUDA_MODULE_LOADING", "EAGER", false);
    setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32", false);
    if (strcasecmp(getenv("WEIR_NET") ?: "", "ucx") != 0)
        setenv("WEIR_THREAD_MULTIPLE", "1", false);
    if (options->profile)
        setenv("WEIR_PROFILE", options->profile, true);
    if (options->profile_file)
        setenv("WEIR_PROFILE_FILE", options->profile_file, true);
    if (options->is_cuda_aware)
        preload(command_mpi_layer());
}

static void make_folders(const char *path)
{
    char *partial = text_format("%s/", path);
    for (char *slash = partial; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        if (mkdir(partial, ACCESSPERMS) != 0 && errno != EEXIST)
            fail(EXIT_FAILURE, "--log-dir: cannot make '%s': %m", partial);
        *slash = '/';
    }
}

static void redirect(int fd, const char *folder, int rank, const char *ending)
{
    const char *path = text_format("%s/rank-%d.%s", folder, rank, ending);
    int file = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, DEFFILEMODE);
    if (file < 0 || dup2(file, fd) < 0)
        fail(EXIT_FAILURE, "--log-dir: cannot write '%s': %m", path);
}

static void open_logs(const char *folder, log_mode_t mode, int rank)
{
    make_folders(folder);
    if (mode != LOG_STDERR)
        redirect(STDOUT_FILENO, folder, rank, mode == LOG_MERGED ? "log" : "out");
    if (mode != LOG_STDOUT)
        redirect(STDERR_FILENO, folder, rank, mode == LOG_MERGED ? "log" : "err");
}

static void share_gpus(const options_t *options, const gpus_t *gpus, const placement_t *placements,
                       const rank_t *rank)
{
    if (options->uses_mps && gpus->count > 0)
        mps_join(rank->job);
    else if (options->uses_mps && rank->local == 0)
        complain("--mps: left out, as %s has no GPU", machine_host_name());
    else if (rank->world == 0 && !gpus->has_mps &&
             placement_shares_a_gpu(placements, rank->local_size))
        complain("ranks share a GPU and will take turns on it: --mps lets them run together");
}

static void describe(const options_t *options, const placement_t *placement, const rank_t *rank)
{
    complain("rank %d on %s: gpu=%s cpus=%s numa=%s adapter=%s", rank->world, machine_host_name(),
             table_number(placement->gpu), options->binds ? placement->cpus : "-",
             table_number(options->binds ? placement->numa_node : -1), placement->adapter ?: "-");
}

void place_and_run(const options_t *options)
{
    const rank_t rank = own_rank_find(options);
    for (int i = 0; i < options->variables.count; i++)
        putenv((char *)options->variables.items[i]);

    /* The user's own launcher has probably bound the rank, with no thought of GPUs. */
    unsigned flags = MACHINE_BINDS | (options->was_encoded ? MACHINE_KEEPS_AFFINITY : 0);
    const machine_t *machine = machine_load(options->topology, flags);
    const placement_t *placements =
        placement_make(machine, map_read(options->map), machine_host_name(), rank.local_size);
    const placement_t *own = &placements[rank.local];
    if (rank.world == 0 && rank.is_on_one_node)
        map_check_here(options->map, rank.local_size);

    /* The daemon is to inherit neither a rank's binding nor its preloaded library. */
    share_gpus(options, &machine->gpus, placements, &rank);
    if (options->binds)
        bind_to(machine->topology, own);
    tell_place(own, &rank);
    prepare_libraries(options);
    if (options->is_verbose)
        describe(options, own, &rank);
    int error_fd = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0);
    if (options->log_folder)
        open_logs(options->log_folder, options->log_mode, rank.world);
    command_become(&options->program, error_fd);
}
