#include "error.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

static _Thread_local char refusal[256], last_error[512];

void weir_f_refuse(const char *format, ...)
{
    if (weir_f_has_refused())
        return;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(refusal, sizeof refusal, format, arguments);
    va_end(arguments);
}

bool weir_f_has_refused(void)
{
    return refusal[0];
}

const char *weir_f_last_error(void)
{
    return last_error;
}

/* weir_comm_create checks that before it looks at its arguments. */
weir_status_t weir_f_check_mpi(void)
{
    weir_comm_t *none = NULL;
    const weir_status_t status = weir_comm_create(MPI_COMM_NULL, NULL, &none);
    return status == WEIR_ERR_ARGUMENT ? WEIR_OK : status;
}

static void end_job(void)
{
    fprintf(stderr, "weir: %s\n", last_error);
    if (weir_f_check_mpi() == WEIR_OK)
        MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
    exit(EXIT_FAILURE);
}

void weir_f_end(const char *function, weir_status_t status, int *ierror)
{
    if (weir_f_has_refused())
        snprintf(last_error, sizeof last_error, "%s: %s", function, refusal);
    else if (status != WEIR_OK)
        snprintf(last_error, sizeof last_error, "%s", weir_last_error());
    refusal[0] = '\0';
    if (ierror)
        *ierror = (int)status;
    else if (status != WEIR_OK)
        end_job();
}
