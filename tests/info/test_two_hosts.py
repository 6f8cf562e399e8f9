"""weir-info --check between two hosts."""

import sys
import unittest
from pathlib import Path

from info_case import SPEEDS, InfoCase
from run_case import SKIPPED, run

TWO_HOSTS = Path(__file__).parents[1] / "two_hosts"


class TwoHosts(InfoCase):
    def test_the_check_crosses_the_network(self):
        found, paths = self.passed(1, launcher=TWO_HOSTS, CUDA_VISIBLE_DEVICES="")
        self.assertEqual([row[1] for row in found["Ranks"][1:]], ["hostA", "hostB"])
        self.assertEqual(found[SPEEDS][1][:2], ["0 and 1", "other node"])
        self.assertEqual(paths["host memory, messages of 4 MiB with WEIR_NOW"], ["MPI"])


if __name__ == "__main__":
    probe = run(TWO_HOSTS, "1", "true")
    if probe.returncode == SKIPPED:
        print(probe.stderr)
        sys.exit(SKIPPED)
    unittest.main()
