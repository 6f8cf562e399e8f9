#include "layer.h"

#include <stdio.h>
#include <string.h>

int error_class_of_failure(weir_status_t status)
{
    switch (status) {
    case WEIR_ERR_ARGUMENT: /* the layer has checked all other arguments */
        return MPI_ERR_BUFFER;
    case WEIR_ERR_TRUNCATED:
        return MPI_ERR_TRUNCATE;
    case WEIR_ERR_NO_MEMORY:
        return MPI_ERR_NO_MEM;
    default:
        return MPI_ERR_OTHER;
    }
}

/* An MPI has few codes to add, and programs compare the standard's. So the cause is kept apart. */
static _Thread_local struct {
    int error;
    char cause[MPI_MAX_ERROR_STRING];
} last;

void error_remember(int error)
{
    last.error = error;
    snprintf(last.cause, sizeof last.cause, "%s", weir_last_error());
}

int MPI_Error_string(int error, char *text, int *length)
{
    TRY(PMPI_Error_string(error, text, length));
    if (error == MPI_SUCCESS || error != last.error || strstr(text, last.cause))
        return MPI_SUCCESS;
    snprintf(text + *length, (size_t)(MPI_MAX_ERROR_STRING - *length), " (last in Weir: %s)",
             last.cause);
    *length = (int)strlen(text);
    return MPI_SUCCESS;
}

/* The MPI's own report would name only the class. Frees the handler. */
static void explain(const char *call, int error, MPI_Errhandler handler)
{
    if (error != MPI_ERR_IN_STATUS)
        error_remember(error);
    bool is_fatal = handler == MPI_ERRORS_ARE_FATAL;
#if HAS_MPI_4_CALLS
    is_fatal |= handler == MPI_ERRORS_ABORT;
#endif
    const char *text = weir_last_error();
    weir_log_level_t level = is_fatal ? WEIR_LOG_WARN : WEIR_LOG_INFO;
    if (strncmp(text, call, strlen(call)) == 0)
        weir_log(level, "%s", text);
    else
        weir_log(level, "%s: %s", call, text);
    if (is_fatal)
        weir_profile_report_failure();
    PMPI_Errhandler_free(&handler);
}

int error_raise_on_comm(const char *call, MPI_Comm comm, int error)
{
    MPI_Errhandler handler = MPI_ERRHANDLER_NULL;
    if (comm == MPI_COMM_NULL)
        comm = layer.is_on ? layer.errors : MPI_COMM_WORLD;
    if (PMPI_Comm_get_errhandler(comm, &handler) == MPI_SUCCESS)
        explain(call, error, handler);
    PMPI_Comm_call_errhandler(comm, error);
    return error;
}

int error_raise_on_file(const char *call, MPI_File file, int error)
{
    MPI_Errhandler handler = MPI_ERRHANDLER_NULL;
    if (PMPI_File_get_errhandler(file, &handler) == MPI_SUCCESS)
        explain(call, error, handler);
    PMPI_File_call_errhandler(file, error);
    return error;
}

int error_raise_on_window(const char *call, MPI_Win window, int error)
{
    MPI_Errhandler handler = MPI_ERRHANDLER_NULL;
    if (PMPI_Win_get_errhandler(window, &handler) == MPI_SUCCESS)
        explain(call, error, handler);
    PMPI_Win_call_errhandler(window, error);
    return error;
}

/* In a class of its own: MPICH garbles the text of a code that is added to a standard one. */
static int add_refusal(void)
{
    static int error_class;
    int code = MPI_ERR_BUFFER;
    if (!error_class && PMPI_Add_error_class(&error_class) == MPI_SUCCESS)
        PMPI_Add_error_string(error_class, "the call does not take GPU memory");
    if (!error_class || PMPI_Add_error_code(error_class, &code) != MPI_SUCCESS)
        return MPI_ERR_BUFFER;
    PMPI_Add_error_string(code, weir_last_error());
    return code;
}

/* An MPI has few codes to give, so each call gets one. */
int error_of_refusal(const char *call, const char *when)
{
    enum { MOST_CALLS = 32 };
    static const char *calls[MOST_CALLS];
    static int codes[MOST_CALLS];
    weir_describe_failure("%s does not take GPU memory with libweir-mpi%s", call, when);
    layer_lock();
    int index = 0;
    while (index < MOST_CALLS - 1 && calls[index] && calls[index] != call)
        index++;
    if (calls[index] != call)
        codes[index] = add_refusal();
    calls[index] = call;
    int code = codes[index];
    layer_unlock();
    return code;
}
