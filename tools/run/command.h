/* Finds and runs other programs. */
#ifndef RUN_COMMAND_H
#define RUN_COMMAND_H

#include "text.h"

enum { EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127 };

/* The path of weir-run, which is the same on every node. */
const char *command_own_path(void);

/* The path of libweir-mpi, in the tree that weir-run is part of. Fails if it is not there. */
const char *command_mpi_layer(void);

/* Becomes the command, or says why not on `error_fd`, which is to be standard error again. */
_Noreturn void command_become(const words_t *command, int error_fd);

/* Runs a command to its end on a short input. Returns whether it succeeded, with its output. */
bool command_run(const words_t *command, const char *input, const char **output);

#endif
