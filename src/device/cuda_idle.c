/*
 * Only an event for the whole context sees all its streams. Recording one spoils any capture in
 * progress, and CUDA cannot be asked whether there is one. But every capture has a graph, and CUDA
 * numbers a process's graphs from 1. So a new graph's number shows whether the program has had any.
 */
#include "device/cuda_idle.h"

#include "base/thread.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* Only the graph's description has its number. Returns 0 if that cannot be read. */
static unsigned long read_number(CUgraph graph)
{
    static const char label[] = "graph_";
    char path[32];
    char text[256] = "";
    const int file = memfd_create("weir-graph", MFD_CLOEXEC);
    if (file < 0)
        return 0;
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    const bool is_read = weir_cu.GraphDebugDotPrint(graph, path, 0) == CUDA_SUCCESS &&
                         read(file, text, sizeof text - 1) > 0;
    close(file);
    const char *found = is_read ? strstr(text, label) : NULL;
    return found ? strtoul(found + strlen(label), NULL, 10) : 0;
}

static bool may_be_capturing(void)
{
    static atomic_ulong own_graphs;
    static atomic_bool has_others;
    CUgraph graph = NULL;
    if (has_others || weir_cu.GraphCreate(&graph, 0) != CUDA_SUCCESS)
        return true;
    const unsigned long number = read_number(graph);
    weir_cu.GraphDestroy(graph);
    const unsigned long expected = ++own_graphs;
    has_others = number > expected;
    return number != expected;
}

bool weir_cuda_context_is_idle(CUcontext context)
{
    CUevent event = NULL;
    if (!weir_cu.CtxRecordEvent ||
        weir_cu.EventCreate(&event, CU_EVENT_DISABLE_TIMING) != CUDA_SUCCESS)
        return false;
    CUresult result = CUDA_ERROR_NOT_READY;
    if (!may_be_capturing() && weir_cu.CtxRecordEvent(context, event) == CUDA_SUCCESS)
        for (const uint64_t start = weir_now();
             result == CUDA_ERROR_NOT_READY && weir_now() - start < WEIR_IDLE_EVENT_PERIOD;)
            result = weir_cu.EventQuery(event);
    weir_cu.EventDestroy(event);
    return result == CUDA_SUCCESS;
}
