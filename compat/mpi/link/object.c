#include "link/object.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

typedef struct {
    void (*visit)(const object_t *object, void *arg);
    void *arg;
} visitor_t;

static int describe(struct dl_phdr_info *library, size_t size, void *arg)
{
    (void)size;
    const visitor_t *visitor = arg;
    const uintptr_t page_mask = -(uintptr_t)getpagesize();
    object_t object = {.path = library->dlpi_name, .base = library->dlpi_addr};
    for (int i = 0; i < library->dlpi_phnum; i++) {
        const Elf64_Phdr *segment = &library->dlpi_phdr[i];
        const uintptr_t start = object.base + segment->p_vaddr;
        if (segment->p_type == PT_LOAD) { /* these are in ascending order */
            object.start = object.end ? object.start : start;
            object.end = start + segment->p_memsz;
        } else if (segment->p_type == PT_DYNAMIC) {
            object.dynamic = (const Elf64_Dyn *)start;
        } else if (segment->p_type == PT_GNU_RELRO) {
            object.locked = start & page_mask;
            object.locked_end = (start + segment->p_memsz) & page_mask;
        }
    }
    visitor->visit(&object, visitor->arg);
    return 0;
}

void objects_for_each(void (*visit)(const object_t *object, void *arg), void *arg)
{
    dl_iterate_phdr(describe, &(visitor_t){visit, arg});
}

typedef struct {
    const void *address;
    object_t found;
} search_t;

static void keep_if_it_has(const object_t *object, void *arg)
{
    search_t *search = arg;
    if (object_has(object, search->address))
        search->found = *object;
}

object_t object_at(const void *address)
{
    search_t search = {.address = address};
    objects_for_each(keep_if_it_has, &search);
    return search.found;
}

static uintptr_t dynamic_value(const object_t *object, int tag)
{
    for (const Elf64_Dyn *entry = object->dynamic; entry && entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == tag)
            return entry->d_un.d_val;
    return 0;
}

/* Some loaders add the base to these entries, and some do not. */
static const void *dynamic_table(const object_t *object, int tag)
{
    uintptr_t address = dynamic_value(object, tag);
    return (const void *)(address < object->base ? address + object->base : address);
}

typedef struct {
    const char *name;                   /* the one that is sought, */
    void *(*look_up)(const char *name); /* or else all for which this gives a function */
    bool rebinds;
} sought_t;

static bool visit_imports(const object_t *object, sought_t sought)
{
    static const int tags[][2] = {{DT_JMPREL, DT_PLTRELSZ}, {DT_RELA, DT_RELASZ}};
    const Elf64_Sym *symbols = dynamic_table(object, DT_SYMTAB);
    const char *names = dynamic_table(object, DT_STRTAB);
    bool has_any = false;
    for (size_t table = 0; table < sizeof tags / sizeof *tags; table++) {
        const Elf64_Rela *slots = dynamic_table(object, tags[table][0]);
        const size_t count = dynamic_value(object, tags[table][1]) / sizeof *slots;
        for (size_t i = 0; i < count; i++) {
            const char *name = names + symbols[ELF64_R_SYM(slots[i].r_info)].st_name;
            void *function = sought.name ? NULL : sought.look_up(name);
            has_any |= sought.name ? strcmp(name, sought.name) == 0 : function != NULL;
            if (function && sought.rebinds)
                *(void **)(object->base + slots[i].r_offset) = function;
        }
    }
    return has_any;
}

bool object_imports(const object_t *object, const char *name)
{
    return visit_imports(object, (sought_t){.name = name});
}

bool object_imports_any(const object_t *object, void *(*look_up)(const char *name))
{
    return visit_imports(object, (sought_t){.look_up = look_up});
}

static bool protect(const object_t *object, int rights)
{
    return mprotect((void *)object->locked, object->locked_end - object->locked, rights) == 0;
}

bool object_rebind(const object_t *object, void *(*look_up)(const char *name))
{
    if (!object_imports_any(object, look_up))
        return true;
    if (!protect(object, PROT_READ | PROT_WRITE))
        return false;
    visit_imports(object, (sought_t){.look_up = look_up, .rebinds = true});
    return protect(object, PROT_READ);
}
