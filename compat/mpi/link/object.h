/* The program and its shared libraries, as the dynamic linker has loaded them. */
#ifndef WEIR_MPI_LINK_OBJECT_H
#define WEIR_MPI_LINK_OBJECT_H

#include <link.h>
#include <stdbool.h>

typedef struct {
    const char *path;
    uintptr_t base, start, end;
    uintptr_t locked, locked_end; /* the loader has made that range read-only */
    const Elf64_Dyn *dynamic;
} object_t;

/* `visit` may not load or look up anything. */
void objects_for_each(void (*visit)(const object_t *object, void *arg), void *arg);

/* Zeroed if no object has the address. */
object_t object_at(const void *address);

static inline bool object_has(const object_t *object, const void *address)
{
    return (uintptr_t)address >= object->start && (uintptr_t)address < object->end;
}

/* These go by the GOT, where an object keeps the addresses of the functions that it imports. */
bool object_imports(const object_t *object, const char *name);
bool object_imports_any(const object_t *object, void *(*look_up)(const char *name));

/* Binds each import to what `look_up` gives, unless that is NULL. */
bool object_rebind(const object_t *object, void *(*look_up)(const char *name));

#endif
