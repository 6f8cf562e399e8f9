#include "sim/fault.h"

#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

static void print_and_abort(const char *what)
{
    fprintf(stderr, "simulated GPU: %s\n", what);
    abort();
}

static _Atomic(sim_fault_handler_t *) current = print_and_abort;

sim_fault_handler_t *sim_handle_faults(sim_fault_handler_t *handler)
{
    return atomic_exchange(&current, handler);
}

void sim_fault(const char *format, ...)
{
    char what[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(what, sizeof what, format, arguments);
    va_end(arguments);
    atomic_load (&current)(what);
}
