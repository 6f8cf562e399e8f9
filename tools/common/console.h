/* Where a rank's standard output and error lead. */
#ifndef TOOLS_CONSOLE_H
#define TOOLS_CONSOLE_H

#include <stdbool.h>

/* Whether standard error is a terminal, or that of the MPI launcher which passes it on. */
bool stderr_reaches_terminal(void);

/* Whether the path leads to standard output or error. That may be a log, which is only added to. */
bool is_own_output(const char *path);

#endif
