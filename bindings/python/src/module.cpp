/* weir._core, which the package weir presents. */
#include "comm.h"

#include <dlfcn.h>

namespace
{

namespace nb = nanobind;
using namespace nb::literals;

void leave_with_block(weir::Resource &resource, nb::handle type, nb::handle /*value*/,
                      nb::handle /*traceback*/)
{
    if (!type.is_none())
        resource.give_up();
    resource.destroy();
}

nb::tuple describe_mpi()
{
    char version[MPI_MAX_LIBRARY_VERSION_STRING] = "";
    int length = 0;
    int is_initialized = 0;
    Dl_info library = {};
    PMPI_Get_library_version(version, &length);
    PMPI_Initialized(&is_initialized);
    dladdr(reinterpret_cast<void *>(PMPI_Initialized), &library);
    return nb::make_tuple(static_cast<const char *>(version), library.dli_fname,
                          is_initialized != 0);
}

} // namespace

NB_MODULE(_core, module)
{
    /* What the program has not destroyed must last until MPI_Finalize, after the interpreter. */
    nb::set_leak_warnings(false);
    module.attr("version") = weir_version();
    module.def("describe_mpi", describe_mpi, nb::sig("def describe_mpi() -> tuple[str, str, bool]"),
               "The version and the file of Weir's MPI, and whether that has been started.");
    nb::class_<weir::Resource>(module, "Resource", "What a `with` block destroys.")
        .def("destroy", &weir::Resource::destroy,
             "Waits for its work, and frees it. For plans and windows, the call is collective.")
        .def(
            "__enter__", [](nb::handle self) { return nb::borrow(self); },
            nb::sig("def __enter__(self) -> typing_extensions.Self"))
        .def("__exit__", leave_with_block, "type"_a.none(), "value"_a.none(), "traceback"_a.none());
    weir::bind_arrays(module);
    weir::bind_streams(module);
    weir::CommClass comm = weir::bind_comm(module);
    weir::bind_messages(module, comm);
    weir::bind_collectives(comm);
    weir::bind_dots(comm);
    weir::bind_plans(module, comm);
    weir::bind_windows(module, comm);
}
