"""Wrong data ends the run, though the batches before it were right."""

import unittest

from bench_case import RIGGED_BENCH, BenchCase, launch


class Payload(BenchCase):
    def check(self, benchmark, size, damage, mode, where, has_rows=False):
        options = f"--quick --memory host --sizes {size} --modes {mode}".split()
        job = launch(
            benchmark, *options, "--csv", self.csv, program=RIGGED_BENCH, TEST_DAMAGE=damage
        )
        self.assert_fails(job, 1, f"{benchmark}, {mode}: wrong payload on {where}")
        self.assertEqual(self.csv.read_text() != "", has_rows)

    def test_a_message_without_its_last_byte(self):
        self.check("pingpong", 4099, "mpi", "mpi", "rank 1, at byte 4098 of")

    def test_such_messages_in_a_window_on_a_stream(self):
        self.check("bandwidth", 1001, "weir", "weir-stream", "rank 1, at byte 1000 of")

    def test_a_maximum_in_place_of_a_sum(self):
        self.check("reduce", 64, "sum", "mpi", "rank 0")

    def test_a_face_that_did_not_move(self):
        self.check("face", 72, "plan", "weir-now", "rank 1, at byte 0 of")

    def test_a_solver_without_its_halo_or_with_a_maximum(self):
        for damage, mode in ("plan", "weir-stream"), ("dot", "mpi"):
            options = f"--quick --memory host --rows 1000 --sizes 16 --modes {mode}".split()
            job = launch("cg", *options, program=RIGGED_BENCH, TEST_DAMAGE=damage)
            self.assert_fails(job, 1, f"cg, {mode}: wrong solution on rank 0")

    def test_forces_that_did_not_come_back_and_a_maximum_in_a_dot_product(self):
        for benchmark, damage, mode, text in [
            ("particles", "plan", "weir-now", "wrong force"),
            ("dot", "dot", "mpi", "wrong product"),
        ]:
            options = f"--quick --memory host --sizes 48K --modes {mode}".split()
            job = launch(benchmark, *options, program=RIGGED_BENCH, TEST_DAMAGE=damage)
            self.assert_fails(job, 1, f"{benchmark}, {mode}: {text} on rank 0")

    def test_a_short_message_in_overlap(self):
        self.check("overlap", 72, "weir", "weir-stream", "rank 1, at byte 71 of", has_rows=True)

    def test_a_short_message_after_a_wait(self):
        self.check("idle", 72, "weir", "weir-now", "rank 1, at byte 71 of")


unittest.main()
