"""In an MPI that it was not built for, each library says so, where it would otherwise crash."""

import os
import sys
import unittest
from pathlib import Path

from install_case import COUNT, MPI, OTHER_MPI, ROOT, InstallCase, needs

LIB = Path(os.environ["TEST_BUILD"]) / "lib"
MPICC = f"mpicc.{OTHER_MPI}"
RING = ROOT / "tests/mpi/ring.c"
OTHER_LIBRARY = {"mpich": "libmpich", "openmpi": "libmpi"}[OTHER_MPI]
CAUSE = rf"this Weir was built for .*, but the program uses another MPI, /.*/{OTHER_LIBRARY}\.so"


@needs(MPICC)
class OtherMpi(InstallCase):
    def assert_refused(self, job):
        self.assertRegex(job.stdout, CAUSE)
        self.assertEqual(job.returncode, 1, job.stdout)

    def test_preloaded(self):
        self.succeed(MPICC, RING)
        for library in "libweir-mpi.so", "libmp.so":
            self.assert_refused(self.attempt("./a.out", LD_PRELOAD=LIB / library))

    def test_preloaded_before_python_loads_its_mpi(self):
        self.succeed(MPICC, "-shared", "-fPIC", RING, "-o", "ring.so")
        script = "import ctypes; ctypes.CDLL('./ring.so').main(0, None)"
        self.assert_refused(
            self.attempt(sys.executable, "-c", script, LD_PRELOAD=LIB / "libweir-mpi.so")
        )

    def test_linked(self):
        self.succeed(MPICC, COUNT, f"-I{ROOT}/include", f"-L{LIB}", f"-Wl,-rpath,{LIB}", "-lweir")
        self.assert_refused(self.attempt("./a.out"))


class StandardAbi(InstallCase):
    """Few machines have an MPI 5, so its library is a stand-in."""

    if MPI != "abi":

        def test_linked_and_preloaded(self):
            (self.folder / "abi.c").write_text("int PMPI_Init(void) { return 0; }\n")
            self.succeed("cc", "-shared", "abi.c", "-o", "libmpi_abi.so.1")
            flags = "-Wl,--no-as-needed", self.folder / "libmpi_abi.so.1", f"-I{ROOT}/include"
            self.succeed(
                os.environ["TEST_MPICC"], COUNT, *flags, LIB / "libweir.so", f"-Wl,-rpath,{LIB}"
            )
            for preloaded in "", LIB / "libweir-mpi.so":
                job = self.attempt("./a.out", LD_PRELOAD=preloaded)
                self.assertIn("but the program uses the standard ABI of MPI 5, /", job.stdout)
                self.assertEqual(job.returncode, 1, job.stdout)


if __name__ == "__main__":
    unittest.main()
