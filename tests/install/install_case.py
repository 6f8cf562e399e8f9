"""What the tests of an installation share: commands in an empty folder, with no search paths."""

import os
import re
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
COUNT = HERE / "consumer/count.c"
MPI = os.environ["TEST_MPI"]
OTHER_MPI = "mpich" if MPI == "openmpi" else "openmpi"

for name in "LD_LIBRARY_PATH", "PKG_CONFIG_PATH", "CMAKE_PREFIX_PATH", "PYTHONPATH":
    os.environ.pop(name, None)
os.environ.update(
    OMPI_ALLOW_RUN_AS_ROOT="1",
    OMPI_ALLOW_RUN_AS_ROOT_CONFIRM="1",
    OMPI_MCA_odls_base_sigkill_timeout="0",
)


def needs(*commands):
    missing = [command for command in commands if not shutil.which(command)]
    return unittest.skipIf(missing, f"no {' or '.join(missing)}")


class InstallCase(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def attempt(self, *command, **variables):
        return subprocess.run(
            [str(word) for word in command],
            env=os.environ | {name: str(value) for name, value in variables.items()},
            cwd=self.folder,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            check=False,
            timeout=240,
        )

    def succeed(self, *command, **variables):
        job = self.attempt(*command, **variables)
        if job.returncode == 77:
            self.skipTest(job.stdout)
        self.assertEqual(job.returncode, 0, job.stdout)
        return job.stdout

    def configure_weir(self, source, *options, **variables):
        """In ./build, for the host alone and without optimising, which is quick."""
        options = "-DWEIR_CUDA=OFF", "-DWEIR_UCX=OFF", "-DCMAKE_BUILD_TYPE=None", *options
        if "CC" not in variables:
            options += (f"-DMPI_C_COMPILER={os.environ['TEST_MPICC']}",)
        self.succeed("cmake", "-S", source, "-Bbuild", *options, **variables)

    def assert_libraries_only(self):
        cache = (self.folder / "build/CMakeCache.txt").read_text()
        self.assertNotRegex(cache, "HWLOC_|PNG_|WEIR_TEST_SLOWDOWN")

    def assert_halo(self, output):
        self.assertEqual(len(re.findall(r"rank [01] has 0\.\d+ of 1\.000000", output)), 2, output)

    def assert_through_the_layer(self, *command, **variables):
        output = self.succeed(*command, WEIR_MPI="always", WEIR_LOG="info", **variables)
        self.assertIn("rank 0 got 1", output)
        self.assertIn("received 1 messages", output)

    def assert_counted(self, output):
        self.assertIn("rank 0 counted 100", output)
        self.assertIn("rank 1 counted 100", output)
