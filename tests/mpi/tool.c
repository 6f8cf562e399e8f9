/* A PMPI tool that prints each call that it wraps. With BY_DLSYM it finds the next library's
 * function itself, and with ALSO_PMPI it defines both names, as Darshan does. MIXED is BY_DLSYM,
 * but makes calls of its own by PMPI_ names. */
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>

#if defined(ALSO_PMPI)
#define NEXT(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, "P" #name))
#elif defined(BY_DLSYM) || defined(MIXED)
#define NEXT(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))
#else
#define NEXT(name) P##name
#endif

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments have their own */
#define DEFINE(symbol, name, parameters, arguments)                                                \
    int symbol parameters                                                                          \
    {                                                                                              \
        puts("the tool saw " #name);                                                               \
        return NEXT(name) arguments;                                                               \
    }
/* NOLINTEND(bugprone-macro-parentheses) */
#ifdef ALSO_PMPI
#define WRAP(name, ...) DEFINE(name, name, __VA_ARGS__) DEFINE(P##name, name, __VA_ARGS__)
#else
#define WRAP(name, ...) DEFINE(name, name, __VA_ARGS__)
#endif

#ifdef MIXED
int MPI_Init(int *argc, char ***argv)
{
    puts("the tool saw MPI_Init");
    PMPI_Init_thread(argc, argv, MPI_THREAD_FUNNELED, &(int){0});
    return PMPI_Waitall(0, NULL, &(MPI_Status){0});
}
#else
WRAP(MPI_Init, (int *argc, char ***argv), (argc, argv))
#endif

/* clang-format off */
WRAP(MPI_Finalize, (void), ())
WRAP(MPI_Waitall, (int count, MPI_Request requests[], MPI_Status *statuses),
     (count, requests, statuses))
WRAP(MPI_File_write_at,
     (MPI_File file, MPI_Offset at, const void *data, int count, MPI_Datatype type,
      MPI_Status *status),
     (file, at, data, count, type, status))
/* clang-format on */
