/* MPI_THREAD_MULTIPLE, which the progress thread needs to call the MPI. */
#ifndef WEIR_BOOTSTRAP_THREAD_LEVEL_H
#define WEIR_BOOTSTRAP_THREAD_LEVEL_H

#include "base/status.h"

weir_status_t weir_thread_level_check(void);

/* Before MPI_Init: undoes WEIR_THREAD_MULTIPLE, for a program that has libweir but does not call
 * it. */
void weir_thread_level_withdraw(void);

#endif
