"""weir-poisson converges as multigrid should, in the same way in every mode."""

import functools
import itertools
import math
import os
import re
import subprocess
import unittest

DEVICE = os.environ["TEST_DEVICE"]
MODES = ["mpi", "stream"] + (["graph", "kernel"] if DEVICE == "gpu" else [])
SKIPPED = 77

# Open MPI would otherwise probe for network adapters at each start, and linger after a failure.
os.environ.update(OMPI_MCA_pml="ob1", OMPI_MCA_odls_base_sigkill_timeout="0")


def launch(ranks, *arguments, **settings):
    program = [os.environ["TEST_POISSON"], "--device", DEVICE, *map(str, arguments)]
    return subprocess.run(
        [os.environ["TEST_LAUNCH"], str(ranks), *program],
        env={**os.environ, **settings},
        capture_output=True,
        text=True,
        check=False,
    )


@functools.cache
def solve(ranks, size, mode, *arguments, **settings):
    """Returns the residuals and the error."""
    job = launch(ranks, "--size", size, "--comm", mode, *arguments, **settings)
    assert job.returncode == 0, job.stdout + job.stderr
    form = (
        r"grid .*, ranks (\S+), .*\n(cycle \d+ residual \S+\n)+error (\S+)\ntime a cycle \S+ us\n"
    )
    output = re.fullmatch(form, job.stdout)
    assert output and math.prod(map(int, output[1].split("x"))) == ranks, job.stdout
    return [float(r) for r in re.findall(r"residual (\S+)", job.stdout)], float(output[3])


class Convergence(unittest.TestCase):
    def assert_alike(self, result, reference):
        self.assertEqual(len(result[0]), len(reference[0]))
        for residual, expected in zip(result[0], reference[0], strict=True):
            self.assertAlmostEqual(residual, expected, delta=1e-5 * expected + 1e-11)
        self.assertAlmostEqual(result[1] / reference[1], 1, places=5)

    def test_the_error_falls_fourfold_when_the_grid_doubles(self):
        errors = [solve(1, size, "stream")[1] for size in (16, 32, 64)]
        for coarse, fine in itertools.pairwise(errors):
            self.assertAlmostEqual(coarse / fine, 4, delta=0.1)

    def test_the_residual_falls_fivefold_a_cycle_to_the_tolerance(self):
        for ranks, size in ((1, 64), (4, 8), (3, 12), (2, 7)):
            residuals, _ = solve(ranks, size, "stream")
            self.assertLessEqual(residuals[-1], 1e-9 * residuals[0])
            self.assertGreater(residuals[-2], 1e-9 * residuals[0])
            for before, after in itertools.pairwise(residuals):
                self.assertGreater(before / after, 5, f"{ranks} ranks of {size}: {residuals}")

    def test_all_modes_agree_with_the_cpu(self):
        on_cpu = ("--device", "cpu") if DEVICE == "gpu" else ()
        for ranks, size in ((4, 8), (2, 7)):
            for mode in MODES:
                with self.subTest(ranks=ranks, mode=mode):
                    reference = solve(ranks, size, "stream", *on_cpu)
                    self.assert_alike(solve(ranks, size, mode), reference)

    def test_nodes_and_further_solves_change_nothing(self):
        for mode in MODES[1:]:
            with self.subTest(mode=mode):
                split = solve(4, 8, mode, "--solves", 2, WEIR_RANKS_PER_NODE="2")
                self.assert_alike(split, solve(4, 8, "mpi"))

    def test_a_grid_divided_on_three_axes_has_the_error_of_the_whole(self):
        for mode in ("mpi", "stream"):
            self.assertAlmostEqual(solve(8, 4, mode)[1] / solve(1, 8, "stream")[1], 1, places=5)


class Mistakes(unittest.TestCase):
    def test_each_is_named_once(self):
        for ranks, arguments, status, text in (
            (2, ["--size", "1"], 2, "--size: '1' is not a whole number from 2 to 1024"),
            (1, ["--comm", "nccl"], 2, "'nccl' is not one of mpi, stream, graph, kernel"),
            (1, ["--tolerance", "nan"], 2, "--tolerance: 'nan' is not between 0 and 1"),
            (2, ["--comm", "graph"], 1, "--comm graph needs a GPU: --device is cpu"),
            (1, ["--size", "8", "--tolerance", "1e-30"], 1, "the residual stopped falling at"),
            (2, ["--help"], 0, "--comm=MODE"),
        ):
            with self.subTest(arguments=arguments):
                job = launch(ranks, *arguments)
                self.assertEqual((job.stdout + job.stderr).count(text), 1, job.stderr)
                self.assertEqual(job.returncode, status)


if __name__ == "__main__":
    if DEVICE == "gpu" and "needs a GPU" in launch(1, "--size", 2).stderr:
        raise SystemExit(SKIPPED)
    # The options are the same on both devices.
    unittest.main(defaultTest=None if DEVICE == "cpu" else "Convergence")
