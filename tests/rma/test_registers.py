"""The calls of <weir/device.cuh> cost users' kernels no more registers than in release 0.1.0.

A block of 1024 threads launches only with at most 64, so a higher cost can break a program.
"""

import os
import re
import subprocess
import tempfile
import unittest
from pathlib import Path

SOURCE = Path(__file__).with_name("registers.cu")
NO_MPI_CXX = ["-DMPICH_SKIP_MPICXX", "-DOMPI_SKIP_MPICXX"]

# The release's counts with CUDA 13.0, rounded up to the 8 in which a GPU allots registers.
MOST_REGISTERS = {
    "block_waits": 24,
    "block_puts": 48,
    "block_puts_and_waits": 40,
    "halo": 48,
    "stencil_waits": 56,
    "block_runs_plan": 96,
    # Later calls, with the counts that they came with.
    "block_adds": 32,
    "block_reduces": 56,
    "blocks_take_dot": 56,
    "block_binds_plan": 128,
}


def nvcc(*arguments: str) -> str:
    command = [os.environ["TEST_NVCC"], *arguments]
    job = subprocess.run(command, capture_output=True, text=True, check=False)
    if job.returncode:
        raise RuntimeError(job.stderr)
    return job.stdout + job.stderr


def count_registers(architecture: str) -> dict[str, int]:
    includes = [f"-I{folder}" for folder in os.environ["TEST_INCLUDES"].split(":")]
    flags = ["-std=c++17", f"-arch={architecture}", "-cubin", "-Xptxas=-v"]
    with tempfile.TemporaryDirectory() as folder:
        report = nvcc(*includes, *NO_MPI_CXX, *flags, "-o", f"{folder}/out.cubin", str(SOURCE))
    found = re.findall(r"entry function '(\w+)'.*?Used (\d+) registers", report, re.DOTALL)
    return {kernel: int(count) for kernel, count in found}


class Registers(unittest.TestCase):
    def test_kernels_need_no_more_than_they_did(self) -> None:
        # Other compilers count a little differently, so only the limit for a launch holds there.
        least_bound = 0 if "release 13.0," in nvcc("--version") else 64
        for architecture in "sm_80", "sm_90":
            counts = count_registers(architecture)
            self.assertEqual(counts.keys(), MOST_REGISTERS.keys())
            for kernel, most in MOST_REGISTERS.items():
                if not least_bound or most <= least_bound:
                    with self.subTest(architecture=architecture, kernel=kernel):
                        self.assertLessEqual(counts[kernel], max(most, least_bound))


if __name__ == "__main__":
    unittest.main()
