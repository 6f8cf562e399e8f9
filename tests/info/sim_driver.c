/* With TEST_SIM set, the tools' driver has the simulated GPU, and otherwise none. */
#include "driver.h"
#include "harness/rig.h"
#include "sim/memory.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_COPIES = 1024 };

typedef struct {
    uint64_t to, from;
    size_t bytes;
} copy_t;

static stream_t stream;

static int read_version(int *version)
{
    *version = 12000;
    return 0;
}

static int count_devices(int *count)
{
    *count = 1;
    return 0;
}

static int find_device(int *device, int ordinal)
{
    *device = ordinal;
    return 0;
}

static int describe(char *text, int size, int device)
{
    snprintf(text, size, "0000:0%d:00.0", device);
    return 0;
}

static int read_attribute(int *value, int attribute, int device)
{
    (void)attribute, (void)device;
    *value = 0;
    return 0;
}

static int retain_context(void **context, int device)
{
    (void)device;
    *context = &stream;
    return 0;
}

static int set_context(void *context)
{
    return context != &stream;
}

static int allocate(uint64_t *address, size_t bytes)
{
    *address = (uintptr_t)sim_rig.allocate(DEVICE, bytes);
    return 0;
}

static int export_memory(void *handle, uint64_t address)
{
    memcpy(handle, &address, sizeof address);
    return 0;
}

static int copy_in(uint64_t to, const void *from, size_t bytes)
{
    sim_rig.copy((void *)(uintptr_t)to, from, bytes, true);
    return 0;
}

static int copy_out(void *to, uint64_t from, size_t bytes)
{
    sim_rig.copy(to, (void *)(uintptr_t)from, bytes, false);
    return 0;
}

static int synchronize(void)
{
    return weir_stream_sync(stream.weir);
}

/* The simulated GPU has one queue, so any two of its streams keep one order. */
static int create_stream(struct CUstream_st **cuda, unsigned flags)
{
    (void)flags;
    rig_open(); /* it is collective, and so is this call */
    stream = sim_rig.create_stream();
    *cuda = (struct CUstream_st *)&stream;
    return 0;
}

static int synchronize_stream(struct CUstream_st *cuda)
{
    (void)cuda;
    return synchronize();
}

static void run_copy(void *argument)
{
    const copy_t *copy = argument;
    memcpy(sim_translate(copy->to), sim_translate(copy->from), copy->bytes);
}

static int copy_async(uint64_t to, uint64_t from, size_t bytes, struct CUstream_st *cuda)
{
    static copy_t copies[MOST_COPIES];
    static size_t count;
    (void)cuda;
    copy_t *copy = &copies[count++ % MOST_COPIES];
    *copy = (copy_t){to, from, bytes};
    return weir_stream_call(stream.weir, run_copy, copy);
}

driver_t driver = {.version = read_version,
                   .export_memory = export_memory,
                   .device_count = count_devices,
                   .device = find_device,
                   .name = describe,
                   .bus = describe,
                   .attribute = read_attribute,
                   .retain_context = retain_context,
                   .set_context = set_context,
                   .allocate = allocate,
                   .copy_in = copy_in,
                   .copy_out = copy_out,
                   .synchronize = synchronize,
                   .create_stream = create_stream,
                   .copy_async = copy_async,
                   .synchronize_stream = synchronize_stream};

const char *driver_open(void)
{
    return getenv("TEST_SIM") ? NULL : "TEST_SIM is not set";
}

const char *driver_error(int result)
{
    return result ? weir_last_error() : NULL;
}
