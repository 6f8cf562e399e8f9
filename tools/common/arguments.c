#include "arguments.h"

#include "complain.h"

#include <string.h>

void arguments_prepare(const char *program, const char *version)
{
    static char answer[64];
    snprintf(answer, sizeof answer, "%s %s", program, version);
    argp_program_version = answer;
    argp_err_exit_status = EXIT_USAGE;
}

int arguments_choose(struct argp_state *state, const char *option, const char *argument,
                     const char *choices)
{
    char *rest = strdupa(choices);
    for (int index = 0; rest; index++)
        if (strcmp(argument, strsep(&rest, ",") + (index > 0)) == 0)
            return index;
    argp_error(state, "%s: '%s' is not one of %s", option, argument, choices);
    return -1;
}
