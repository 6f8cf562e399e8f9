#include "base/arguments.h"

#include <stdio.h>
#include <string.h>
#include <weir/detail/layout.h>

weir_status_t weir_struct_check(const char *function, const char *name, const void *given,
                                size_t known)
{
    size_t size = *(const size_t *)given;
    if (size < known)
        return weir_fail(WEIR_ERR_ARGUMENT, "%s: %s->size is %zu; set it to the struct's sizeof",
                         function, name, size);
    for (size_t i = known; i < size; i++)
        if (((const char *)given)[i])
            return weir_fail(WEIR_ERR_UNSUPPORTED, "%s: %s sets a field that Weir %s does not have",
                             function, name, weir_version());
    return WEIR_OK;
}

weir_status_t weir_struct_at(const char *function, const char *name, const void *array,
                             size_t index, size_t known, const void **entry)
{
    if (!array)
        return weir_fail(WEIR_ERR_ARGUMENT, "%s: %s is NULL", function, name);
    size_t stride = *(const size_t *)array;
    *entry = (const char *)array + index * stride;
    size_t size = *(const size_t *)*entry;
    if (size < known || size != stride)
        return weir_fail(WEIR_ERR_ARGUMENT,
                         "%s: %s[%zu].size is %zu; set it to the struct's sizeof", function, name,
                         index, size);
    return weir_struct_check(function, name, *entry, known);
}

weir_status_t weir_check_export(const char *function, const void *object, const char *name,
                                int layout, const void *device)
{
    if (!object || !device)
        return weir_fail(WEIR_ERR_ARGUMENT, "%s: %s is NULL", function, object ? "device" : name);
    if (layout != WEIR_DEVICE_LAYOUT)
        return weir_fail(WEIR_ERR_UNSUPPORTED,
                         "%s: the kernels were compiled with layout %d of <weir/device.cuh>, but "
                         "Weir %s has layout %d",
                         function, layout, weir_version(), WEIR_DEVICE_LAYOUT);
    return WEIR_OK;
}

void weir_copy_name(char to[WEIR_NAME_BYTES], const char *name)
{
    int bytes = (int)strnlen(name, WEIR_NAME_BYTES - 1);
    while (bytes && (name[bytes] & 0xc0) == 0x80)
        bytes--;
    snprintf(to, WEIR_NAME_BYTES, "%.*s", bytes, name);
}
