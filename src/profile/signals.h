#ifndef WEIR_PROFILE_SIGNALS_H
#define WEIR_PROFILE_SIGNALS_H

#include "base/status.h"

/* Has the signals that end a job report first, unless the program handles or ignores them. */
weir_status_t weir_profile_catch_signals(int ranks);

#endif
