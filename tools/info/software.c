#include "driver.h"
#include "gpu.h"
#include "mpi_library.h"
#include "sections.h"
#include "table.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>
#include <weir/info.h>

enum { PROBE_BYTES = 4096 };

typedef struct {
    const machine_t *machine;
    words_t cells;
    words_t *advice;
} survey_t;

static void add_row(survey_t *survey, const char *name, const char *value)
{
    words_add(&survey->cells, name);
    words_add(&survey->cells, value);
}

static void survey_weir(survey_t *survey)
{
    add_row(survey, "Weir",
            text_format("%s, built %s CUDA", weir_version(), INFO_HAS_CUDA ? "with" : "without"));
    if (!INFO_HAS_CUDA && survey->machine->gpus.count > 0)
        words_add(survey->advice,
                  "Weir cannot use the GPUs: build it again with nvcc, from CUDA 12 or later.");
}

static void survey_mpi(survey_t *survey)
{
    static char version[MPI_MAX_LIBRARY_VERSION_STRING];
    mpi_read_version(version);
    words_t words = words_split(version, " ");
    add_row(survey, "MPI", words_join(&words, " "));

    int level = 0;
    MPI_Query_thread(&level);
    add_row(survey, "MPI_THREAD_MULTIPLE", level == MPI_THREAD_MULTIPLE ? "yes" : "no");
    if (level != MPI_THREAD_MULTIPLE)
        words_add(survey->advice,
                  "Jobs on several nodes need an MPI with MPI_THREAD_MULTIPLE, or WEIR_NET=ucx.");

    bool is_aware = mpi_is_cuda_aware();
    Dl_info source = {0};
    bool is_layer =
        is_aware && dladdr(mpi_cuda_query(), &source) && strstr(source.dli_fname, "libweir");
    const char *answer = is_layer ? "yes, through libweir-mpi" : "yes";
    add_row(survey, "CUDA-aware MPI", is_aware ? answer : "no");
    if (!is_aware && survey->machine->gpus.count > 0)
        words_add(survey->advice,
                  "To pass GPU pointers to this MPI, start the job with 'weir-run --cuda-aware'.");
}

static void explain_no_gpu(survey_t *survey)
{
    const gpus_t *gpus = &survey->machine->gpus;
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    bool is_missing = strstr(gpus->problem, "libcuda.so.1: cannot open") != NULL;
    add_row(survey, "CUDA driver", is_missing ? "not found" : gpus->problem);
    if (!is_missing && visible)
        words_add(survey->advice,
                  text_format("No GPU is visible: check CUDA_VISIBLE_DEVICES='%s'.", visible));
    else if (!is_missing)
        words_add(survey->advice, "The driver offers no GPU: check nvidia-smi, and ask the "
                                  "scheduler or the container for GPUs.");
    else if (gpus_installed(survey->machine->topology).count > 0)
        words_add(survey->advice, "There are NVIDIA GPUs, but no libcuda.so.1: install the "
                                  "driver, or start the container with --gpus or --nv.");
}

static void survey_driver(survey_t *survey)
{
    int version = 0;
    driver.version(&version);
    add_row(survey, "CUDA driver",
            text_format("for CUDA %d.%d", version / 1000, version % 1000 / 10));
    if (version < 12000)
        words_add(survey->advice, "Weir needs a driver for CUDA 12 or later: 525 or newer.");
}

static void survey_ipc(survey_t *survey)
{
    uint64_t address = 0;
    uint64_t handle[DRIVER_IPC_HANDLE_BYTES / sizeof(uint64_t)];
    int gpu = text_to_number(getenv("WEIR_GPU"));
    const char *problem = gpu_open(gpu < 0 ? 0 : gpu);
    if (!problem)
        problem = driver_error(driver.allocate(&address, PROBE_BYTES)
                                   ?: driver.export_memory(handle, address));
    add_row(survey, "CUDA IPC",
            problem ? text_format("no: %s", problem) : "memory can be exported");
    if (problem)
        words_add(survey->advice, "Without CUDA IPC, GPU data goes through host memory: check in "
                                  "nvidia-smi that the GPU has room and is not held exclusively.");
}

static void survey_peers(survey_t *survey)
{
    int count = survey->machine->gpus.count;
    hwloc_bitmap_t peers = hwloc_bitmap_alloc();
    bool is_complete = true;
    for (int gpu = 0; count > 1 && gpu < count; gpu++) {
        hwloc_bitmap_zero(peers);
        for (int peer = 0; peer < count; peer++) {
            int one = 0;
            int other = 0;
            int can = 0;
            if (peer != gpu && !driver.device(&one, gpu) && !driver.device(&other, peer) &&
                !driver.can_access_peer(&can, one, other) && can)
                hwloc_bitmap_set(peers, peer);
        }
        is_complete &= hwloc_bitmap_weight(peers) == count - 1;
        add_row(survey, text_format("Peers of GPU %d", gpu),
                hwloc_bitmap_iszero(peers) ? "none" : text_of_set(peers));
    }
    hwloc_bitmap_free(peers);
    if (!is_complete)
        words_add(survey->advice, "GPUs that are not peers exchange data through host memory: "
                                  "choose peers with CUDA_VISIBLE_DEVICES.");
}

static bool is_on_path(const char *program)
{
    words_t folders = words_split(getenv("PATH") ?: "", ":");
    for (int i = 0; i < folders.count; i++)
        if (access(text_format("%s/%s", folders.items[i], program), X_OK) == 0)
            return true;
    return false;
}

static void survey_mps(survey_t *survey)
{
    const gpus_t *gpus = &survey->machine->gpus;
    bool is_installed = is_on_path("nvidia-cuda-mps-control");
    const char *idle = is_installed ? "installed, not in use" : "not found";
    add_row(survey, "MPS", gpus->has_mps ? "in use" : idle);
    if (!gpus->has_mps && gpus->count > 0)
        words_add(survey->advice,
                  text_format("If ranks are to share a GPU, %sstart them with 'weir-run --mps'.",
                              is_installed ? "" : "install nvidia-cuda-mps-control and "));
}

static void survey_kernel_modules(survey_t *survey)
{
    add_row(survey, "GDRCopy",
            access("/dev/gdrdrv", F_OK) == 0 ? "loaded; Weir does not need it"
                                             : "not loaded; Weir does not need it");
    add_row(survey, "nvidia_peermem",
            access("/sys/module/nvidia_peermem", F_OK) == 0 ? "loaded" : "not loaded");
}

void software_print(const machine_t *machine, words_t *advice)
{
    survey_t survey = {.machine = machine, .advice = advice};
    survey_weir(&survey);
    survey_mpi(&survey);
    if (machine->gpus.count > 0 && !driver_open()) {
        survey_driver(&survey);
        survey_ipc(&survey);
        survey_peers(&survey);
    } else {
        explain_no_gpu(&survey);
    }
    survey_mps(&survey);
    survey_kernel_modules(&survey);
    puts("\nSoftware");
    table_print(&survey.cells, 2, "  ");
}
