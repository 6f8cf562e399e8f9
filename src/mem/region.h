/*
 * Memory that the processes of one machine share.
 *
 * A region is an anonymous file that others open through /proc. It has no name to leave behind, is
 * readable by its user alone, and does not count against the size of /dev/shm. One that is larger
 * than `ulimit -f` allows has no file, and only its creator can map it.
 */
#ifndef WEIR_MEM_REGION_H
#define WEIR_MEM_REGION_H

#include "base/status.h"

#include <stdint.h>

/* What another process needs to map a region. */
typedef struct {
    int32_t pid, descriptor;
    uint64_t inode, bytes;
} weir_region_key_t;

/* The pages are zero, and take memory once they are touched. */
weir_status_t weir_region_create(size_t bytes, weir_region_key_t *key);

/* Maps at `where`, or anywhere if that is NULL. */
weir_status_t weir_region_map(const weir_region_key_t *key, void *where, void **address);

/* By the creator. Mappings stay valid, but no new one can be made. */
void weir_region_close(const weir_region_key_t *key);

#endif
