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
            "src/base/up.c": ('"message/comm.h"', "may not include src/message/comm.h"),
            "src/engine/angled.cu": ("<plan/plan.h>", "may not include src/plan/plan.h"),
            "src/plan/beside.h": ('"../window/window.h"', "may not include src/window/window.h"),
            "compat/mpi/deep.c": ('"message/comm.h"', "may not include src/message/comm.h"),
            "apps/life/inside.c": ('"private/private.h"', "may not include src/ext/private.h"),
            "tools/bench/borrow.c": ('"formats/rule.h"', "may not include apps/life/formats/"),
            "include/weir/leak.h": ('"base/list.h"', "may not include src/base/list.h"),
            "src/base/test.c": ('"harness/check.h"', "harness/check.h is in no layer"),
            "src/new/file.c": ("<stdio.h>", "its folder is not in the table"),
        }
        with tempfile.TemporaryDirectory() as folder:
            root = Path(folder)
            for part in "apps", "compat", "docs", "include", "src", "tools":
                shutil.copytree(ROOT / part, root / part)
            for file, (header, _) in wrong.items():
                (root / file).parent.mkdir(exist_ok=True)
                (root / file).write_text(f"#include {header}\n")
            status, output = check(root)
        self.assertEqual((status, len(output.splitlines())), (1, len(wrong)), output)
        for file, (_, finding) in wrong.items():
            self.assertRegex(output, f"(?m)^{file}:.*{finding}")


if __name__ == "__main__":
    unittest.main()
