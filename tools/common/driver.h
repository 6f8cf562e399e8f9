/* The few calls of the CUDA driver that the tools make. They are found at run time, and declared
 * here so that the tools build without CUDA. */
#ifndef TOOLS_DRIVER_H
#define TOOLS_DRIVER_H

#include <stddef.h>
#include <stdint.h>

enum { DRIVER_ATTRIBUTE_MPS_ENABLED = 133, DRIVER_IPC_HANDLE_BYTES = 64 };
enum { DRIVER_STREAM_NON_BLOCKING = 1 };

struct CUstream_st;

/* Each returns 0 or a CUresult. */
typedef struct {
    int (*init)(unsigned flags);
    int (*error_text)(int result, const char **text);
    int (*version)(int *version);
    int (*device_count)(int *count);
    int (*device)(int *device, int ordinal);
    int (*name)(char *name, int size, int device);
    int (*bus)(char *bus, int size, int device);
    int (*attribute)(int *value, int attribute, int device);
    int (*can_access_peer)(int *can, int device, int peer);
    int (*retain_context)(void **context, int device);
    int (*set_context)(void *context);
    int (*allocate)(uint64_t *address, size_t bytes);
    int (*copy_in)(uint64_t to, const void *from, size_t bytes);
    int (*copy_out)(void *to, uint64_t from, size_t bytes);
    int (*synchronize)(void);
    int (*export_memory)(void *handle, uint64_t address);
    int (*create_stream)(struct CUstream_st **stream, unsigned flags);
    int (*copy_async)(uint64_t to, uint64_t from, size_t bytes, struct CUstream_st *stream);
    int (*synchronize_stream)(struct CUstream_st *stream);
} driver_t;

extern driver_t driver;

/* Loads and starts the driver. Returns NULL, or why it could not. */
const char *driver_open(void);

/* NULL for success, or the driver's words. */
const char *driver_error(int result);

#endif
