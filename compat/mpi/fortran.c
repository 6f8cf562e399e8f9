/*
 * The MPIs' Fortran bindings convert their arguments and call PMPI_X, past any C wrapper. So the
 * layer points those libraries' GOT entries for PMPI_X at its own MPI_X. That serves mpif.h, `use
 * mpi` and `use mpi_f08` alike, and leaves handles, statuses and array descriptors to the MPI.
 */
#include "layer.h"

#include <dlfcn.h>
#include <link.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MOST_BINDINGS = 8 };

typedef struct {
    uintptr_t base, locked, locked_end; /* the loader has made that range read-only */
    const Elf64_Dyn *dynamic;
} binding_t;

typedef struct {
    binding_t at[MOST_BINDINGS];
    int count;
} bindings_t;

static bool is_fortran_binding(const char *path)
{
    static const char *const names[] = {"/libmpi_mpifh", "/libmpi_usempi", "/libmpifort",
                                        "/libmpichfort"};
    const char *name = strrchr(path, '/');
    for (size_t i = 0; name && i < WEIR_COUNT_OF(names); i++)
        if (strncmp(name, names[i], strlen(names[i])) == 0)
            return true;
    return false;
}

static int note_binding(struct dl_phdr_info *library, size_t size, void *arg)
{
    (void)size;
    bindings_t *bindings = arg;
    if (!is_fortran_binding(library->dlpi_name))
        return 0;
    const uintptr_t page_mask = -(uintptr_t)getpagesize();
    binding_t *binding = &bindings->at[bindings->count++];
    *binding = (binding_t){.base = library->dlpi_addr};
    for (int i = 0; i < library->dlpi_phnum; i++) {
        const Elf64_Phdr *segment = &library->dlpi_phdr[i];
        uintptr_t start = binding->base + segment->p_vaddr;
        if (segment->p_type == PT_DYNAMIC)
            binding->dynamic = (const Elf64_Dyn *)start;
        if (segment->p_type == PT_GNU_RELRO) {
            binding->locked = start & page_mask;
            binding->locked_end = (start + segment->p_memsz) & page_mask;
        }
    }
    return bindings->count == MOST_BINDINGS;
}

static uintptr_t dynamic_value(const binding_t *binding, int tag)
{
    for (const Elf64_Dyn *entry = binding->dynamic; entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == tag)
            return entry->d_un.d_val;
    return 0;
}

/* Some loaders add the base to these entries, and some do not. */
static const void *dynamic_table(const binding_t *binding, int tag)
{
    uintptr_t address = dynamic_value(binding, tag);
    return (const void *)(address < binding->base ? address + binding->base : address);
}

/* NULL unless the layer defines `name`. */
static void *own_function(void *own, const char *name)
{
    Dl_info here;
    Dl_info there;
    void *function = dlsym(own, name);
    return function && dladdr(&layer, &here) && dladdr(function, &there) &&
                   here.dli_fbase == there.dli_fbase
               ? function
               : NULL;
}

static void redirect_slots(const binding_t *binding, void *own, int table_tag, int size_tag)
{
    const Elf64_Sym *symbols = dynamic_table(binding, DT_SYMTAB);
    const char *names = dynamic_table(binding, DT_STRTAB);
    const Elf64_Rela *slots = dynamic_table(binding, table_tag);
    for (size_t i = 0; i < dynamic_value(binding, size_tag) / sizeof *slots; i++) {
        const char *name = names + symbols[ELF64_R_SYM(slots[i].r_info)].st_name;
        void *function = strncmp(name, "PMPI", 4) == 0 ? own_function(own, name + 1) : NULL;
        if (function)
            *(void **)(binding->base + slots[i].r_offset) = function;
    }
}

static bool protect(const binding_t *binding, int rights)
{
    return mprotect((void *)binding->locked, binding->locked_end - binding->locked, rights) == 0;
}

/* Runs at load time for Fortran's MPI_Init, and in MPI_Init for bindings loaded since. */
__attribute__((constructor)) void fortran_redirect(void)
{
    bindings_t bindings = {.count = 0};
    Dl_info here;
    dl_iterate_phdr(note_binding, &bindings);
    if (!bindings.count || !dladdr(&layer, &here))
        return;
    void *own = dlopen(here.dli_fname, RTLD_LAZY | RTLD_NOLOAD); /* NULL if linked statically */
    for (const binding_t *binding = bindings.at; binding < bindings.at + bindings.count;
         binding++) {
        if (!protect(binding, PROT_READ | PROT_WRITE)) {
            weir_log(WEIR_LOG_WARN, "Fortran's MPI calls cannot be redirected to libweir-mpi");
            continue;
        }
        redirect_slots(binding, own ? own : RTLD_DEFAULT, DT_JMPREL, DT_PLTRELSZ);
        redirect_slots(binding, own ? own : RTLD_DEFAULT, DT_RELA, DT_RELASZ);
        protect(binding, PROT_READ);
    }
    if (own)
        dlclose(own);
}
