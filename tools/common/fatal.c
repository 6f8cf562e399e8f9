#include "fatal.h"

#include "complain.h"

#include <stdlib.h>

void die(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vcomplain(format, arguments);
    va_end(arguments);
    MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
    abort();
}

void must_weir(weir_status_t status)
{
    if (status != WEIR_OK)
        die("%s: %s", weir_status_string(status), weir_last_error());
}

void *must_allocate(size_t bytes)
{
    void *memory = calloc(1, bytes);
    if (!memory)
        die("out of memory for %zu bytes", bytes);
    return memory;
}
