"""weir-info --check tries GPUDirect RDMA unasked, here on the simulated GPU and adapter."""

import unittest

from info_case import ADAPTER, RIGGED_INFO, WAYS, InfoCase, sections_of


class Ways(InfoCase):
    def test_wrong_data_are_named_and_that_way_is_not_advised(self):
        rigged = {"program": RIGGED_INFO, "TEST_SIM": "1", "TEST_DAMAGE": "adapter"}
        job = self.check(2, "--deadline", 50, **rigged, **ADAPTER)
        self.assert_fails(job, 1, "FAILED on rank 0, with rank 1 (WEIR_NET=ucx WEIR_GPUDIRECT=1)")
        self.assertIn("WEIR_GPUDIRECT=0, or else WEIR_NET=mpi.", job.stderr)
        found = sections_of(job)
        self.assertEqual(found["Network"][1][3], "off: WEIR_GPUDIRECT is 0")
        self.assertEqual([way[3] for way in found[WAYS][1:4]], ["right", "right", "FAILED"])
        self.assertRegex(found[WAYS][4][0], "WEIR_GPUDIRECT=0$")
        rung = [["WEIR_NET=ucx WEIR_DOORBELL=1", "right"]]
        self.assertEqual(found["Puts that the GPU posts"], rung)


if __name__ == "__main__":
    unittest.main()
