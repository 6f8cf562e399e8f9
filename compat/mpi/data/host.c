#include "data/host.h"

#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

/* Linux maps nothing of its own choice this near to the top of the stack. */
#define STACK_GAP (64 * WEIR_MIB)

host_map_t host_map;

/* The program itself comes first. */
static int note_statics(struct dl_phdr_info *program, size_t size, void *unused)
{
    (void)size;
    (void)unused;
    for (int i = 0; i < program->dlpi_phnum; i++) {
        const Elf64_Phdr *segment = &program->dlpi_phdr[i];
        if (segment->p_type == PT_LOAD && segment->p_memsz > host_map.statics.bytes &&
            (segment->p_flags & PF_W))
            host_map.statics = (range_t){program->dlpi_addr + segment->p_vaddr, segment->p_memsz};
    }
    return 1;
}

static void note_stack(uintptr_t top)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_STACK, &limit);
    host_map.stack.bytes = weir_min(limit.rlim_cur, STACK_GAP);
    host_map.stack.start = top - host_map.stack.bytes;
}

void host_map_init(void)
{
    dl_iterate_phdr(note_statics, NULL);
    FILE *maps = fopen("/proc/self/maps", "re");
    char *line = NULL;
    for (size_t capacity = 0; maps && getline(&line, &capacity, maps) > 0;) {
        char *rest = NULL;
        const uintptr_t start = strtoull(line, &rest, 16);
        const char *name = strrchr(line, ' ');
        if (name && strcmp(name, " [heap]\n") == 0 && !host_map.heap_start)
            host_map.heap_start = start;
        if (name && strcmp(name, " [stack]\n") == 0)
            note_stack(strtoull(rest + 1, NULL, 16));
    }
    free(line);
    if (maps)
        (void)fclose(maps);
}

bool host_has_by_driver(const void *buffer, size_t bytes)
{
    weir_memory_t memory;
    return weir_ext_locate("a call", buffer, bytes, &memory) == WEIR_OK &&
           memory.kind != WEIR_MEMORY_DEVICE && memory.kind != WEIR_MEMORY_MANAGED;
}
