"""weir-info on described machines, with a mock driver, and in a job on host memory."""

import os
import re
import unittest
from pathlib import Path

import machines
from info_case import INFO, InfoCase
from run_case import run


class Topology(InfoCase):
    def show(self, machine):
        return self.sections(INFO, "--topology", self.write("machine.xml", machine))

    def test_eight_gpus(self):
        found = self.show(machines.eight_gpus())
        self.assertEqual(found["Sockets"][2][:4], ["1", "20", "20-39,60-79", "1"])
        self.assertEqual(found["GPUs"][5][:4], ["4", "0000:81:00.0", "20-39,60-79", "1"])
        self.assertEqual(len(found["GPUs"]), 9)
        self.assertIn(
            ["mlx5_4:1", "RoCE", "20-39,60-79", "1", "leaves it"], found["Network adapters"]
        )
        rows = {name: " ".join(cells) for name, *cells in found["Distances"]}
        self.assertEqual(rows["gpu1"], "switch - bridge bridge far far far far")
        self.assertEqual(rows["mlx5_3:1"], "far far far far bridge bridge switch switch")

    def test_power9(self):
        rows = {name: " ".join(cells) for name, *cells in self.show(machines.power9())["Distances"]}
        self.assertEqual(rows["mlx5_0:1"], "numa numa numa far far far")

    def test_no_gpus(self):
        found = self.show(machines.no_gpus())
        self.assertEqual(found["GPUs"], [["none"]])
        self.assertNotIn("Distances", found)

    def test_bad_files_and_usage(self):
        self.assert_fails(run(INFO, "--topology", "absent.xml"), 2, "No such file")
        cut = self.write("cut.xml", machines.power9()[:900])
        self.assert_fails(run(INFO, "--topology", cut), 2, "is not XML that hwloc")
        self.assert_fails(run(INFO, "extra"), 2, "unexpected 'extra'")
        self.assertRegex(self.succeed(INFO, "--version").stdout, r"^weir-info \d+\.\d+\.\d+\n$")


class Settings(InfoCase):
    def test_values_and_the_manual(self):
        text = self.succeed(INFO, "--settings", WEIR_IPC_CACHE="1M").stdout
        self.assertIn("WEIR_IPC_CACHE=1M  (default: 0)\n    most bytes", text)
        self.assertIn("WEIR_IPC=1  (default)\n", text)
        manual = (Path(os.environ["TEST_LAUNCH"]).parents[1] / "docs/settings.md").read_text()
        self.assertEqual(
            set(re.findall(r"^(WEIR_\w+)=", text, re.MULTILINE)),
            set(re.findall(r"^\| `(WEIR_\w+)`", manual, re.MULTILINE)),
        )

    def test_bad_values_and_names(self):
        self.assert_fails(run(INFO, "--settings", WEIR_IPC="maybe"), 1, "WEIR_IPC=maybe: expected")
        self.assert_fails(run(INFO, "--settings", WEIR_ICP="1"), 0, "WEIR_ICP is not a setting")


class Software(InfoCase):
    def with_driver(self, **variables):
        found = self.sections(INFO, LD_LIBRARY_PATH=os.environ["TEST_MOCK_DRIVER"], **variables)
        return dict(found["Software"]), str(found["What to change"])

    def test_what_the_driver_tells(self):
        software, advice = self.with_driver(MOCK_BUSES="0000:01:00.0,0000:02:00.0,0000:03:00.0")
        self.assertRegex(software["MPI"], r"\d\.\d")
        self.assertEqual(software["CUDA driver"], "for CUDA 12.4")
        self.assertEqual(software["CUDA IPC"], "no: operation not supported")
        self.assertEqual([software[f"Peers of GPU {gpu}"] for gpu in range(3)], ["1", "0", "none"])
        self.assertEqual("--cuda-aware" in advice, software["CUDA-aware MPI"] == "no")
        self.assertIn("--mps", advice)

    def test_hidden_gpus(self):
        software, advice = self.with_driver(CUDA_VISIBLE_DEVICES="9")
        self.assertEqual(software["CUDA driver"], "no CUDA-capable device is detected")
        self.assertIn("CUDA_VISIBLE_DEVICES='9'", advice)


class Job(InfoCase):
    def test_paths_in_and_between_nodes(self):
        paths, found = self.paths("host", CUDA_VISIBLE_DEVICES="")
        pairs = [["0-1", "0-1"], ["0-1", "2"], ["2", "0-1"]]
        for rows, near, far in (
            (paths, "shared memory", "MPI"),
            (found["Links"][1:], "same node", "other node"),
        ):
            self.assertEqual(
                rows, [[*pair, name] for pair, name in zip(pairs, [near, far, far], strict=True)]
            )
        self.assertEqual([row[0] for row in found["Ranks"]], ["rank", "0", "1", "2"])


if __name__ == "__main__":
    unittest.main()
