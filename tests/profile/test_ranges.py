"""The NVTX ranges of a program whose traffic is known, as a profiler gets them."""

import os
import subprocess
import tempfile
import unittest
from collections import Counter
from pathlib import Path

PROFILER = os.environ["TEST_PROFILER"]
PLAN = "plan=100%s edges"
CALLS = {
    "weir_comm_create": 1,
    "weir_send peer=1 tag=0 bytes=8 comm=world": 1,
    "weir_send peer=1 tag=0 bytes=1024 comm=world": 1,
    "weir_send peer=1 tag=0 bytes=131072 comm=world": 1,
    "weir_allreduce bytes=400 comm=world": 1,
    "weir_alltoall bytes=30 comm=world": 1,
    "weir_dot bytes=20 comm=world": 1,
    "weir_scatterv bytes=4 comm=world": 1,
    "weir_plan_create": 1,
    f"weir_plan_run bytes=202 {PLAN}": 5,
    f"weir_plan_destroy {PLAN}": 1,
    "weir_window_create bytes=1024": 1,
    "weir_put peer=1 bytes=33 window=2": 1,
    "weir_window_destroy window=2": 1,
    "weir_stream_sync": 2,
    "weir_comm_destroy comm=world": 1,
}


@unittest.skipUnless(PROFILER, "Weir was built without NVTX")
class Ranges(unittest.TestCase):
    def events(self, **variables):
        """How often each text came, for the sender and then the receiver, on two nodes."""
        with tempfile.TemporaryDirectory() as folder:
            variables |= {"NVTX_INJECTION64_PATH": PROFILER, "TEST_EVENTS": f"{folder}/events"}
            command = [os.environ["TEST_LAUNCH"], "2", os.environ["TEST_WEIR_TRAFFIC"]]
            environment = os.environ | variables | {"WEIR_RANKS_PER_NODE": "1"}
            subprocess.run([*command, "known_traffic"], env=environment, check=True)
            logs = [path.read_text() for path in Path(folder).iterdir()]
        return [self.read(log) for log in sorted(logs, key=lambda log: "weir_recv" in log)]

    def read(self, log):
        texts, depths = Counter(), Counter()
        for domain, kind, key, text in (line.split("\t") for line in log.splitlines()):
            self.assertEqual(domain, "Weir")
            depth = kind in ("push", "pop"), key
            depths[depth] += (kind in ("push", "start")) - (kind in ("pop", "end"))
            self.assertGreaterEqual(depths[depth], 0)
            texts[text] += 1
        self.assertEqual(set(depths.values()), {0})
        del texts[""]
        return texts

    def bytes_of(self, texts, prefix):
        """Of a message's chunks."""
        sizes = (text.removeprefix(f"{prefix} bytes=") for text in texts.elements())
        return sum(int(size) for size in sizes if size.isdigit())

    def assert_calls_and_proxy(self, sender, receiver):
        self.assertEqual({t: n for t, n in sender.items() if not t.startswith("proxy")}, CALLS)
        self.assertEqual(receiver["weir_recv peer=0 tag=0 bytes=1048576 comm=world"], 3)
        self.assertEqual(sender["proxy weir_allreduce bytes=400 comm=world"], 1)
        self.assertEqual(self.bytes_of(sender, "proxy send world_peer=1"), 131072)
        self.assertEqual(self.bytes_of(receiver, "proxy received world_peer=0"), 131072)
        # The plan's two messages of 101 bytes travel as one chunk, with the second aligned.
        self.assertEqual(sender[f"proxy send world_peer=1 bytes=213 {PLAN}"], 5)
        self.assertEqual(sender[f"proxy received world_peer=1 bytes=213 {PLAN}"], 5)

    def test_on_the_simulated_gpu(self):
        sender, receiver = self.events(TEST_SIM="1")
        self.assert_calls_and_proxy(sender, receiver)
        self.assertEqual(sender["proxy put peer=1 bytes=33 window=2"], 1)

    def test_on_the_host(self):
        sender, receiver = self.events()
        self.assert_calls_and_proxy(sender, receiver)
        self.assertEqual(sender[f"proxy weir_plan_run {PLAN}"], 5)


if __name__ == "__main__":
    unittest.main()
