#include "gpu.h"

#include "driver.h"
#include "fatal.h"

const char *gpu_open(int gpu)
{
    const char *problem = driver_open();
    if (problem)
        return problem;
    int device = 0;
    void *context = NULL;
    return driver_error(driver.device(&device, gpu) ?: driver.retain_context(&context, device) ?:
                        driver.set_context(context));
}

void gpu_require(int result)
{
    if (result != 0)
        die("CUDA: %s", driver_error(result));
}

char *gpu_allocate(size_t bytes)
{
    uint64_t address = 0;
    gpu_require(driver.allocate(&address, bytes));
    return (char *)(uintptr_t)address;
}

void gpu_write(char *to, const void *from, size_t bytes)
{
    gpu_require(driver.copy_in((uintptr_t)to, from, bytes) ?: driver.synchronize());
}

void gpu_read(void *to, const char *from, size_t bytes)
{
    gpu_require(driver.copy_out(to, (uintptr_t)from, bytes));
}
