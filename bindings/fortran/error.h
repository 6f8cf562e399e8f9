/* How a call from Fortran ends. These sources go into users' programs, so they use only the public
 * API. */
#ifndef WEIR_FORTRAN_ERROR_H
#define WEIR_FORTRAN_ERROR_H

#include <stdbool.h>
#include <weir/weir.h>

/* Notes a bad argument, for which this thread's call is not made. The first such text counts. */
__attribute__((format(printf, 1, 2))) void weir_f_refuse(const char *format, ...);
bool weir_f_has_refused(void);

/* Stores the status. Without `ierror`, a failure ends the job. */
void weir_f_end(const char *function, weir_status_t status, int *ierror);

/* Makes a C call unless an argument was refused, in a function that has `ierror`. */
#define CALL(function, ...)                                                                        \
    weir_f_end(#function, weir_f_has_refused() ? WEIR_ERR_ARGUMENT : function(__VA_ARGS__), ierror)

/* The same where there is `comm` too, whose other ranks would wait for ever. */
#define CALL_COLLECTIVE(function, ...)                                                             \
    do {                                                                                           \
        if (weir_f_has_refused())                                                                  \
            weir_comm_abort(*comm);                                                                \
        CALL(function, __VA_ARGS__);                                                               \
    } while (0)

/* The same for a call that ends a handle. */
#define CALL_AND_CLEAR(function, handle)                                                           \
    do {                                                                                           \
        const weir_status_t status = function(*(handle));                                          \
        if (status == WEIR_OK)                                                                     \
            *(handle) = NULL;                                                                      \
        weir_f_end(#function, status, ierror);                                                     \
    } while (0)

/* Fails unless the MPI is Weir's own, and is between MPI_Init and MPI_Finalize. */
weir_status_t weir_f_check_mpi(void);

#endif
