"""A job passes only if all that it names has run, as far as its shape allows."""

import os
import subprocess
import unittest

PASSED, FAILED, SKIPPED = 0, 1, 77

# Open MPI would otherwise linger after each job that fails.
os.environ.update(OMPI_MCA_odls_base_sigkill_timeout="0")


class Verdicts(unittest.TestCase):
    def expect(self, status, lines, *names, ranks=1, through=(), **variables):
        job = subprocess.run(
            [os.environ["TEST_LAUNCH"], str(ranks), *through, os.environ["TEST_SAMPLES"], *names],
            env=os.environ | variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            check=False,
        )
        self.assertEqual(job.returncode, status, job.stdout)
        for line in lines:
            self.assertIn(line, job.stdout)

    def test_cases_for_another_shape_are_left_out(self):
        lines = ["passed  in_one_node", "left out on_two_ranks: it is for 2 ranks or more"]
        self.expect(PASSED, [*lines, "left out on_a_large_gpu: it is for a GPU"], "shapes")
        lines = ["passed  on_two_ranks", "left out in_one_node: it is for all ranks in one node"]
        self.expect(PASSED, lines, "shapes", ranks=2, WEIR_RANKS_PER_NODE="1")

    def test_a_name_that_runs_nothing_fails(self):
        self.expect(FAILED, ["no case of on_two_ranks fits"], "anywhere", "on_two_ranks")
        self.expect(FAILED, ["no case of on_a_large_gpu fits"], "anywhere", "on_a_large_gpu")
        self.expect(FAILED, ["no suite or case is named shape"], "anywhere", "shape")
        self.expect(FAILED, ["name a suite or a case"])

    def test_one_case_that_the_machine_cannot_run_skips_the_job(self):
        lines = ["skipped on_a_large_machine: it needs 12 GiB", "passed  on_any_machine"]
        self.expect(SKIPPED, [*lines, "passed  anywhere"], "machines", "anywhere", ranks=2)

    def test_a_skip_hides_no_failure(self):
        self.expect(FAILED, ["skipped on_a_large_machine", "FAILED wrong"], "machines", "failures")

    if os.environ["TEST_MPI"] == "openmpi":

        def test_a_split_job_that_avoids_tcp_fails(self):
            job = {"ranks": 2, "through": ["env", "OMPI_MCA_btl=^tcp"], "WEIR_RANKS_PER_NODE": "1"}
            self.expect(FAILED, ["the MPI does not reach rank"], "anywhere", **job)


unittest.main()
