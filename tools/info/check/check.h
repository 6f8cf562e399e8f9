/* weir-info --check. See docs/info.md. */
#ifndef INFO_CHECK_H
#define INFO_CHECK_H

#include <stdbool.h>

typedef struct {
    int seconds;  /* to fill with transfers */
    int deadline; /* the seconds after which a step counts as hung */
    bool lists_all_pairs, keeps_network;
} check_options_t;

/* Starts and ends the MPI. Returns the exit status. */
int check_run(const check_options_t *options);

#endif
