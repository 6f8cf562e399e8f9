"""The paths that weir-info finds and checks for real GPU memory."""

import unittest

from info_case import InfoCase
from run_case import skip_without_gpu


class Gpu(InfoCase):
    def test_ipc_in_a_node_and_staging_between_nodes(self):
        paths, found = self.paths("GPU", CUDA_VISIBLE_DEVICES="0")
        self.assertIn(["0-1", "0-1", "same GPU"], found["Links"])
        self.assertIn(["0-1", "0-1", "CUDA IPC ring"], paths)
        registered = found["Paths of 1 MiB of registered GPU memory"]
        self.assertIn(["0-1", "0-1", "CUDA IPC single copy"], registered)
        self.assertIn(["2", "0-1", "MPI through pinned memory"], paths)
        self.assertIn(["CUDA IPC", "memory can be exported"], found["Software"])

    def test_staging_without_ipc_is_pointed_out(self):
        paths, found = self.paths("GPU", WEIR_IPC="0")
        self.assertIn(["0-1", "0-1", "shared memory"], paths)
        self.assertIn(["0-1", "0-1", "none"], found["Links"])
        self.assertIn("GPU data goes through the host", str(found["What to change"]))

    def test_the_check_takes_each_path(self):
        self.assert_takes_each_path(CUDA_VISIBLE_DEVICES="0")


if __name__ == "__main__":
    skip_without_gpu()
    unittest.main()
