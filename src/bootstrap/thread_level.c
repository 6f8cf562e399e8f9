#include "bootstrap/thread_level.h"

#include "base/sizes.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

/* What makes a plain MPI_Init of Open MPI, and of MPICH, give that level. */
static struct {
    const char *name, *value;
    bool is_set_here;
} variables[] = {{"OMPI_MPI_THREAD_LEVEL", "3", false},
                 {"MPIR_CVAR_DEFAULT_THREAD_LEVEL", "MPI_THREAD_MULTIPLE", false}};

/* The level costs an MPI speed and features, so a launcher must not ask for it on behalf of every
 * program. Loading the settings this early would hide those that the program sets itself. */
__attribute__((constructor)) static void ask_for_threads(void)
{
    if (strcmp(getenv("WEIR_THREAD_MULTIPLE") ?: "", "1") != 0)
        return;
    for (size_t i = 0; i < WEIR_COUNT_OF(variables); i++)
        variables[i].is_set_here =
            !getenv(variables[i].name) && setenv(variables[i].name, variables[i].value, true) == 0;
}

void weir_thread_level_withdraw(void)
{
    for (size_t i = 0; i < WEIR_COUNT_OF(variables); i++)
        if (variables[i].is_set_here)
            unsetenv(variables[i].name);
}

weir_status_t weir_thread_level_check(void)
{
    int level = MPI_THREAD_SINGLE;
    PMPI_Query_thread(&level);
    if (level == MPI_THREAD_MULTIPLE)
        return WEIR_OK;
    return weir_fail(WEIR_ERR_UNSUPPORTED,
                     "ranks on several nodes need MPI_THREAD_MULTIPLE, because Weir's progress "
                     "thread calls MPI: ask for it with MPI_Init_thread, or set WEIR_NET=ucx");
}
