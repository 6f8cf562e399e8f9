/* What the bindings ask of the CUDA driver themselves. Call these only for a CUDA stream. */
#ifndef WEIR_PYTHON_DRIVER_H
#define WEIR_PYTHON_DRIVER_H

#include "errors.h"

struct CUgraph_st;

namespace weir
{

/* The GPU to which this thread's default streams belong. */
int current_gpu();

bool is_default_stream(uintptr_t stream);
constexpr uintptr_t per_thread_stream = 2;

/* Null unless the stream is being captured. */
CUgraph_st *graph_captured_from(uintptr_t stream);

/* Runs fn(arg) once the graph and all its instances are destroyed and have ended. */
void call_after_graph(CUgraph_st *graph, void (*fn)(void *), void *arg);

} // namespace weir

#endif
