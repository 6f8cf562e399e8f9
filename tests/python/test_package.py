"""The package against the C header, its own stub, its manual, and another MPI."""

import ctypes.util
import os
import re
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

import weir

ROOT = Path(__file__).resolve().parents[2]
HEADER = re.sub(r"/\*.*?\*/", "", (ROOT / "include/weir/weir.h").read_text(), flags=re.DOTALL)
STUB = ROOT / "bindings/python/weir/_core.pyi"

UNBOUND = {
    "weir_status_string": "the class of an exception says as much",
}


def python(*arguments, **variables):
    command = [sys.executable, "-B", *arguments]
    return subprocess.run(
        command, env=os.environ | variables, capture_output=True, text=True, check=False
    )


class Package(unittest.TestCase):
    def test_every_function_is_bound(self):
        declared = set(re.findall(r"\b(weir_\w+)\(", HEADER))
        symbols = subprocess.check_output(["nm", "-Du", weir._core.__file__], text=True)
        self.assertIn("weir_send", declared)
        self.assertEqual(declared - set(re.findall(r"\bweir_\w+", symbols)), set(UNBOUND))

    def test_every_status_has_an_exception(self):
        statuses = re.findall(r"WEIR_ERR_(\w+) = (\d+)", HEADER)
        self.assertEqual(len(statuses), len(weir._errors.BY_STATUS))
        for name, number in statuses:
            error = weir._errors.BY_STATUS[int(number)]
            self.assertEqual(error.__name__.upper()[:4], name.replace("_", "").ljust(4, "E")[:4])
            self.assertIs(getattr(weir, error.__name__), error)

    def test_version(self):
        self.assertEqual(weir.__version__.split("."), re.findall(r"VERSION_\w+ (\d+)", HEADER))

    def test_the_stub_is_current(self):
        with tempfile.NamedTemporaryFile("r", suffix=".pyi") as made:
            command = (
                "-m",
                "nanobind.stubgen",
                "-q",
                "-P",
                "--exclude-values",
                "-m",
                "weir._core",
                "-o",
            )
            self.assertEqual(python(*command, made.name).stderr, "")
            advice = f"run: {sys.executable} {' '.join(command)} {STUB}"
            self.assertEqual(Path(made.name).read_text(), STUB.read_text(), advice)

    def test_importing_starts_no_mpi(self):
        self.assertNotIn("mpi4py.MPI", sys.modules)

    def test_another_mpi(self):
        own, name, other = {
            "openmpi": ("Open MPI", "mpich", "MPICH"),
            "mpich": ("MPICH", "mpi", "Open MPI"),
        }[os.environ["TEST_MPI"]]
        library = ctypes.util.find_library(name)
        if not library:
            self.skipTest(f"there is no {other}")
        with tempfile.TemporaryDirectory() as folder:
            # mpi4py's wheel asks for MPICH by a name that Debian's lacks.
            path = re.search(
                rf"=> (\S+/{library})\n",
                subprocess.check_output(["/sbin/ldconfig", "-p"], text=True),
            )[1]
            Path(folder, "libmpi.so.12").symlink_to(path)
            for imports in "weir, mpi4py.MPI", "mpi4py.MPI, weir":
                program = f"import {imports}; weir.Comm(mpi4py.MPI.COMM_WORLD)"
                job = python("-c", program, MPI4PY_LIBMPI=path, LD_LIBRARY_PATH=folder)
                self.assertRegex(
                    job.stderr,
                    rf"UnsupportedError: .* built for {own}.* another MPI, ({other}|/.*/{library})",
                )
                self.assertEqual(job.returncode, 1)


if __name__ == "__main__":
    unittest.main()
