/* weir-run starts a job and places its ranks. See docs/run.md. */
#include "command.h"
#include "complain.h"
#include "launcher.h"
#include "machine.h"
#include "map.h"
#include "map_check.h"
#include "place.h"
#include "preview.h"
#include "sbatch.h"
#include "supervise.h"

/* What every rank would complain of is said once, before any starts. */
static void check_files(const options_t *options)
{
    map_read(options->map);
    if (options->topology && !options->is_dry_run)
        machine_load(options->topology, 0);
    if (options->is_cuda_aware)
        command_mpi_layer();
}

int main(int argc, char **argv)
{
    options_t options = options_parse(argc, argv);
    if (options.is_place_step)
        place_and_run(&options);
    check_files(&options);
    if (options.is_sbatch) {
        sbatch_print(&options);
        return finish_output();
    }
    hosts_t hosts = hosts_plan(&options);
    map_check_job(&options, &hosts);
    words_t command = launcher_command(&options, &hosts);
    if (!options.is_dry_run)
        return supervise(&command);
    preview_print(&options, &hosts, &command);
    return finish_output();
}
