#include "nccl_library.h"

#include "text.h"

#include <dlfcn.h>
#include <stdio.h>

nccl_library_t nccl;

static const struct {
    const char *name;
    void *slot;
} symbols[] = {
    {"ncclGetVersion", &nccl.get_version},
    {"ncclGetErrorString", &nccl.error_string},
    {"ncclGetLastError", &nccl.last_error},
    {"ncclGetUniqueId", &nccl.get_id},
    {"ncclCommInitRank", &nccl.init_rank},
    {"ncclCommDestroy", &nccl.destroy},
    {"ncclCommAbort", &nccl.abort},
    {"ncclGroupStart", &nccl.group_start},
    {"ncclGroupEnd", &nccl.group_end},
    {"ncclSend", &nccl.send},
    {"ncclRecv", &nccl.recv},
    {"ncclBroadcast", &nccl.broadcast},
    {"ncclAllGather", &nccl.allgather},
    {"ncclReduce", &nccl.reduce},
    {"ncclAllReduce", &nccl.allreduce},
    {"ncclReduceScatter", &nccl.reduce_scatter},
};

static char reason[400];

const char *nccl_load(void)
{
    static void *library;
    library = library ?: dlopen("libnccl.so.2", RTLD_NOW | RTLD_LOCAL);
    if (!library) {
        snprintf(reason, sizeof reason, "%s; put NCCL's folder in LD_LIBRARY_PATH", dlerror());
        return reason;
    }
    for (size_t i = 0; i < COUNT_OF(symbols); i++) {
        void *function = dlsym(library, symbols[i].name);
        if (!function) {
            snprintf(reason, sizeof reason, "%s; it takes NCCL 2.13 or later", dlerror());
            return reason;
        }
        *(void **)symbols[i].slot = function;
    }
    int code = 0;
    int result = nccl.get_version(&code);
    snprintf(nccl.version, sizeof nccl.version, "%d.%d.%d", code / 10000, code / 100 % 100,
             code % 100);
    return nccl_failure(result);
}

const char *nccl_failure(int result)
{
    if (result == NCCL_SUCCESS)
        return NULL;
    const char *detail = nccl.last_error(NULL);
    snprintf(reason, sizeof reason, "NCCL: %s%s%s", nccl.error_string(result), *detail ? ": " : "",
             detail);
    return reason;
}
