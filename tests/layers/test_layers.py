"""The layers include only downward, and the check finds each kind of include that does not."""

import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def check(root):
    command = [sys.executable, ROOT / "scripts/layers.py", root]
    job = subprocess.run(command, capture_output=True, text=True, check=False)
    return job.returncode, job.stdout + job.stderr


class Layers(unittest.TestCase):
    def test_the_tree_is_sound(self):
        self.assertEqual(check(ROOT), (0, ""))

    def test_each_wrong_include_is_named(self):
        wrong = {
            "src/base/up.c": ('"comm/comm.h"', "may not include src/comm/comm.h"),
            "src/gpu/angled.cu": ("<plan/plan.h>", "may not include src/plan/plan.h"),
            "src/plan/beside.h": ('"../rma/window.h"', "may not include src/rma/window.h"),
            "compat/mpi/deep.c": ('"comm/comm.h"', "may not include src/comm/comm.h"),
            "apps/life/inside.c": ('"ext/ext.h"', "may not include src/ext/ext.h"),
            "tools/bench/borrow.c": ('"formats/rule.h"', "may not include apps/life/formats/"),
            "include/weir/leak.h": ('"base/list.h"', "may not include src/base/list.h"),
            "src/base/test.c": ('"harness/check.h"', "harness/check.h is in no layer"),
            "src/new/file.c": ("<stdio.h>", "its folder is not in the table"),
        }
        self.check_findings({file: (f"#include {h}", text) for file, (h, text) in wrong.items()})

    def test_the_mpi_and_the_mapping_calls_stay_in_their_places(self):
        self.check_findings(
            {
                "src/plan/direct.c": ("PMPI_Isend(data);", "src/net/mpi.* may name PMPI_Isend"),
                "src/net/other.c": ("PMPI_Barrier(mpi);", "may name PMPI_Barrier"),
                "src/rma/own.c": ("device->ops->ipc_open(device);", "src/mem/ may name ipc_open"),
            }
        )

    def check_findings(self, wrong):
        with tempfile.TemporaryDirectory() as folder:
            root = Path(folder)
            for part in "apps", "compat", "docs", "include", "src", "tools":
                shutil.copytree(ROOT / part, root / part)
            for file, (line, _) in wrong.items():
                (root / file).parent.mkdir(exist_ok=True)
                (root / file).write_text(f"{line}\n")
            status, output = check(root)
        self.assertEqual((status, len(output.splitlines())), (1, len(wrong)), output)
        for file, (_, finding) in wrong.items():
            self.assertRegex(output, f"(?m)^{file}:.*{finding}")


if __name__ == "__main__":
    unittest.main()
