"""The module has all of weir.h, and programs that misuse it are told so."""

import os
import re
import unittest
from pathlib import Path

from install_case import ROOT, InstallCase

HEADER = re.sub(r"/\*.*?\*/", "", (ROOT / "include/weir/weir.h").read_text(), flags=re.DOTALL)
FUNCTIONS = re.findall(r"\b(weir_\w+)\(", HEADER)
CONSTANTS = re.findall(r"#define (WEIR_\w+) ", HEADER) + re.findall(r"(WEIR_\w+) *[=,}]", HEADER)
HANDLES = re.findall(r"typedef struct \w+ (\w+);", HEADER)
STRUCTS = {
    name: re.findall(r"(\w+)(?:\[\w+\])?[,;]", body)
    for body, name in re.findall(r"typedef struct {(.*?)} (\w+);", HEADER, re.DOTALL)
}
# Each of its members but the size is an optional argument of weir_comm_create.
OPTIONS = STRUCTS.pop("weir_options_t")[1:]
RENAMED = {f"WEIR_{name}": f"WEIR_DIRECTION_{name}" for name in ("SEND", "RECV")}
ACCESSES = "PUT", "GET", "SIGNAL", "WAIT", "ADD"
RENAMED |= {f"WEIR_{name}": f"WEIR_ACCESS_{name}" for name in ACCESSES}
RENAMED["WEIR_NOW"] = "WEIR_NOW%handle"

MPICC, MPIFORT = os.environ["TEST_MPICC"], os.environ["TEST_MPIFORT"]
LIBRARY = Path(os.environ["TEST_LIBRARY"])
LIBRARIES = os.environ["TEST_ARCHIVE"], LIBRARY, f"-Wl,-rpath,{LIBRARY.parent}"


def facts():
    """Each as an expression in C, and the same in Fortran, where s_T is a variable of type T."""
    for name in CONSTANTS:
        yield name, RENAMED.get(name, name)
    for name in HANDLES:
        yield f"sizeof({name} *)", f"c_sizeof(s_{name})"
    for name, members in STRUCTS.items():
        yield f"sizeof({name})", f"c_sizeof(s_{name})"
        if "size" in members:
            yield f"sizeof({name})", f"s_{name}%size"
        for member in members:
            yield f"sizeof(({name} *)0)->{member}", f"c_sizeof(s_{name}%{member})"
            yield f"offsetof({name}, {member})", f"loc(s_{name}%{member}) - loc(s_{name})"


class Module(InstallCase):
    def compile(self, lines, *options):
        (self.folder / "program.f90").write_text("\n".join([*lines, "end", ""]))
        modules = f"-I{os.environ['TEST_MODULES']}"
        return self.attempt(MPIFORT, modules, "program.f90", *options, *LIBRARIES)

    def build(self, lines, *options):
        job = self.compile(lines, *options)
        self.assertEqual(job.returncode, 0, job.stdout)

    def test_functions_constants_and_structs_are_those_of_the_header(self):
        self.assertLessEqual({"weir_version", "weir_reduce_scatter"}, set(FUNCTIONS))
        self.assertLessEqual({"WEIR_NOW", "WEIR_LIST", "WEIR_BXOR"}, set(CONSTANTS))
        self.assertLessEqual({"peer", "tag", "strides"}, set(STRUCTS["weir_transfer_t"]))
        in_c, in_fortran = zip(*facts(), strict=True)
        prints = "".join(f'printf("%ld\\n", (long)({fact}));\n' for fact in in_c)
        source = f"#include <stdio.h>\n#include <weir/weir.h>\nint main(void) {{\n{prints}}}\n"
        (self.folder / "facts.c").write_text(source)
        self.succeed(MPICC, f"-I{ROOT}/include", "facts.c", "-o", "facts")

        lines = ["use iso_c_binding", "use weir"]
        lines += [f"use weir, only: {name}" for name in FUNCTIONS]
        lines += ["implicit none", *(f"type({name}) :: s_{name}" for name in (*HANDLES, *STRUCTS))]
        lines += [f"print '(i0)', {fact}" for fact in in_fortran]
        lines += [f"if (.false.) call weir_comm_create(0, s_weir_comm_t, {o}='')" for o in OPTIONS]
        self.build(lines)
        self.assertEqual(
            list(zip(in_fortran, self.succeed("./a.out").split(), strict=True)),
            list(zip(in_fortran, self.succeed("./facts").split(), strict=True)),
        )

    def test_the_compiler_refuses_what_it_would_copy(self):
        lines = ["use weir", "type(weir_comm_t) :: comm", "type(weir_transfer_t) :: t"]
        lines += ["integer, target :: a(4), list(2)"]
        for right, wrong in (
            ("call weir_send(a(1:2), 0, 0, comm, WEIR_NOW)", ("1:2", "list")),
            ("t = weir_transfer(1, a, 0, 0)", ("a,", "2 * a,")),
            ("t = weir_transfer(1, a, 0, 0, list)", ("list", "list + 1")),
        ):
            with self.subTest(right):
                self.build([*lines, right], "-c")
                self.assertNotEqual(
                    self.compile([*lines, right.replace(*wrong)], "-c").returncode, 0
                )

    def assert_ends(self, text, *launch):
        job = self.attempt(*launch, "./a.out")
        self.assertIn(f"weir: {text}", job.stdout)
        self.assertEqual(job.returncode, 1, job.stdout)

    def test_an_error_without_ierror_ends_the_job(self):
        lines = ["use mpi", "use weir", "type(weir_comm_t) :: comm", "integer :: a(4), rank, e"]
        lines += ["call MPI_Init(e)", "call weir_comm_create(MPI_COMM_WORLD, comm)"]
        lines += ["call weir_comm_rank(comm, rank)"]
        lines += ["if (rank == 0) call weir_send(a(::2), 1, 0, comm, WEIR_NOW)"]
        self.build([*lines, "call MPI_Barrier(MPI_COMM_WORLD, e)", "call MPI_Finalize(e)"])
        self.assert_ends("weir_send: buf is not contiguous", os.environ["TEST_LAUNCH"], 2)

    TOO_EARLY = ("use weir", "type(weir_comm_t) :: comm", "call weir_comm_create(0, comm)")

    def test_before_mpi_init(self):
        self.build(self.TOO_EARLY)
        self.assert_ends("weir_comm_create: called before MPI_Init")

    def test_descriptors_of_another_compiler(self):
        header = Path(os.environ["TEST_BINDING_H"]).read_text()
        (self.folder / "ISO_Fortran_binding.h").write_text(header.replace(" rank;", " gap, rank;"))
        self.succeed(MPICC, "-c", "-I.", f"-I{ROOT}/include", ROOT / "bindings/fortran/array.c")
        self.build(self.TOO_EARLY, "array.o")
        self.assert_ends("weir_comm_create: the module's C files were compiled with the ISO_")


if __name__ == "__main__":
    unittest.main()
