"""Reads what weir-info prints."""

import os
import re

from run_case import RUN, RunCase, run

INFO = os.environ["TEST_INFO"]
RIGGED_INFO = os.environ["TEST_RIGGED_INFO"]
LAUNCH = os.environ["TEST_LAUNCH"]
SPEEDS = "Latency and bandwidth, one way"
WAYS = "Ways between nodes"
ADAPTER = {"WEIR_RANKS_PER_NODE": "1", "TEST_NET": "1", "TEST_ADAPTER": "unordered"}


def sections_of(job):
    """The rows of cells under each title."""
    blocks = job.stdout.strip().split("\n\n")
    return {
        title: [re.split(r"  +", row.strip()) for row in rows]
        for title, *rows in map(str.splitlines, blocks)
    }


class InfoCase(RunCase):
    def sections(self, *command, **variables):
        return sections_of(self.succeed(*command, **variables))

    @staticmethod
    def check(ranks, *options, program=INFO, launcher=LAUNCH, **variables):
        """A check that tries everything once."""
        if launcher == LAUNCH:
            variables = {"UCX_NET_DEVICES": "lo"} | variables
        return run(launcher, ranks, program, "--check", "--seconds", 0, *options, **variables)

    def passed(self, *arguments, **variables):
        """Returns the sections, and the paths that each trial took."""
        job = self.check(*arguments, "--deadline", 50, **variables)
        self.assertEqual(job.returncode, 0, job.stdout + job.stderr)
        self.assertIn("\nThe check passed", job.stdout)
        found = sections_of(job)
        self.assertEqual({result for _, _, result, _ in found["Trials"][1:]}, {"right"})
        return found, {name: paths.split(", ") for name, *_, paths in found["Trials"][1:]}

    def assert_takes_each_path(self, **settings):
        """On two ranks that share a GPU. Returns the sections."""
        found, paths = self.passed(2, **settings)
        self.assertEqual(found["Links"][1:], [["0-1", "0-1", "same GPU"]])
        for trial, path in [
            ("GPU memory, messages of 128 B", "packets"),
            ("GPU memory, messages of 24 MiB", "CUDA IPC ring"),
            ("registered GPU memory, messages of 1 MiB", "CUDA IPC single copy"),
            ("GPU to host memory, messages of 4 MiB", "shared memory"),
        ]:
            self.assertEqual(paths[f"{trial} on a stream"], [path])
        return found

    def paths(self, memory, *options, **variables):
        """Among three ranks, of which the last is a node of its own."""
        found = self.sections(RUN, "-n", 3, *options, INFO, WEIR_RANKS_PER_NODE="2", **variables)
        return found[f"Paths of 1 MiB of {memory} memory"][1:], found
