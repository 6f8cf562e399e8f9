/* What the programs' command lines share. */
#ifndef TOOLS_ARGUMENTS_H
#define TOOLS_ARGUMENTS_H

#include <argp.h>

/* Gives argp the answer to --version, and the status for bad usage. */
void arguments_prepare(const char *program, const char *version);

/* The place of the argument among the choices, which have ", " between them. A parse that goes on
 * after an error gets -1. */
int arguments_choose(struct argp_state *state, const char *option, const char *argument,
                     const char *choices);

#endif
