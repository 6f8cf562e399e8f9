/*
 * C calls that may wait. They run without the GIL, and Ctrl-C ends them. Only an abort ends a wait
 * in Weir, so a thread aborts a communicator if the main thread still waits a while after SIGINT.
 */
#ifndef WEIR_PYTHON_WAIT_H
#define WEIR_PYTHON_WAIT_H

#include "errors.h"

#include <functional>

namespace weir
{

class Comm;

/* For a call that an abort would not end, or that frees the communicator. */
Outcome call_without_gil(const std::function<weir_status_t()> &call);

/* Ctrl-C aborts `comm`, or every communicator if that is null. It throws only before the call. */
Outcome call_interruptibly(Comm *comm, const std::function<weir_status_t()> &call);

void start_watching_for_interrupts();
void stop_watching_for_interrupts();

} // namespace weir

#endif
