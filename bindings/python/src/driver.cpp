/* As in libweir, the driver is loaded at run time, so that one build serves with and without it. */
#include "driver.h"

#include <dlfcn.h>

namespace weir
{
namespace
{

constexpr int capture_is_active = 1;       /* CU_STREAM_CAPTURE_STATUS_ACTIVE */
constexpr unsigned no_destructor_sync = 1; /* CU_USER_OBJECT_NO_DESTRUCTOR_SYNC */
constexpr unsigned move_reference = 1;     /* CU_GRAPH_USER_OBJECT_MOVE */

template <typename... Parameters> struct DriverFunction {
    explicit DriverFunction(const char *symbol) : name(symbol)
    {
        void *driver = dlopen("libcuda.so.1", RTLD_NOW);
        call = reinterpret_cast<decltype(call)>(driver ? dlsym(driver, name) : nullptr);
        if (!call)
            fail(error_of(WEIR_ERR_UNSUPPORTED), "a CUDA stream needs the CUDA driver: %s",
                 dlerror());
    }

    void check(int result) const
    {
        if (result)
            fail(error_of(WEIR_ERR_CUDA), "%s failed with CUDA error %d", name, result);
    }

    const char *name;
    int (*call)(Parameters...);
};

/* Making one may raise, which runs Python code. So it must not hold the lock of a static. */
template <typename... Parameters>
const DriverFunction<Parameters...> &load(const DriverFunction<Parameters...> *&function,
                                          const char *name)
{
    if (!function)
        function = new DriverFunction<Parameters...>(name);
    return *function;
}

} // namespace

/* A thread without a context gets GPU 0, from CUDA's runtime and from Weir. */
int current_gpu()
{
    static const DriverFunction<int *> *get_device;
    int device = 0;
    return load(get_device, "cuCtxGetDevice").call(&device) ? 0 : device;
}

bool is_default_stream(uintptr_t stream)
{
    return stream <= per_thread_stream;
}

/* The query of a default stream fails in a thread without a context, which captures nothing. */
CUgraph_st *graph_captured_from(uintptr_t stream)
{
    static const DriverFunction<uintptr_t, int *, void *, CUgraph_st **, void *, void *> *get_info;
    int status = 0;
    CUgraph_st *graph = nullptr;
    const int result = load(get_info, "cuStreamGetCaptureInfo_v2")
                           .call(stream, &status, nullptr, &graph, nullptr, nullptr);
    if (!is_default_stream(stream))
        get_info->check(result);
    if (!result && status > capture_is_active)
        fail(error_of(WEIR_ERR_CUDA), "an earlier error has invalidated the stream's capture");
    return !result && status == capture_is_active ? graph : nullptr;
}

void call_after_graph(CUgraph_st *graph, void (*fn)(void *), void *arg)
{
    static const DriverFunction<void **, void *, void (*)(void *), unsigned, unsigned> *create;
    static const DriverFunction<CUgraph_st *, void *, unsigned, unsigned> *retain;
    load(create, "cuUserObjectCreate");
    load(retain, "cuGraphRetainUserObject");
    void *object = nullptr;
    create->check(create->call(&object, arg, fn, 1, no_destructor_sync));
    retain->check(retain->call(graph, object, 1, move_reference));
}

} // namespace weir
