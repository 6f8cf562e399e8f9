"""The plots: what they hold, and that the page carries them."""

import base64
import importlib.util
import sys
import unittest
from unittest import mock

from report_case import BENCH_CSV, PROFILE_CSV, SKIPPED, WAITING_CSV, ReportCase


class Plots(ReportCase):
    def draw(self, content):
        """The first axes of each figure."""
        with mock.patch("matplotlib.figure.Figure.savefig", autospec=True) as save:
            self.report(self.write("in.csv", content), plots=True)
        return [call.args[0].axes[0] for call in save.call_args_list]

    def test_the_curves_are_the_figures(self):
        latency, bandwidth, speedup = self.draw(BENCH_CSV)
        self.assertEqual(latency.lines[2].get_xydata().tolist(), [[8, 4], [2**26, 64]])
        self.assertEqual(bandwidth.lines[1].get_xydata().tolist(), [[8, 0.0008], [2**26, 8.192]])
        self.assertEqual(speedup.lines[0].get_xydata().tolist(), [[8, 2.5], [2**26, 128]])
        for axes in (latency, bandwidth):
            self.assertEqual((axes.get_xscale(), axes.get_yscale()), ("log", "log"))

    def test_the_curves_of_overlap_and_idle(self):
        dgemm, hgemm, hidden, idle = self.draw(WAITING_CSV)
        self.assertEqual(dgemm.lines[0].get_xydata().tolist(), [[8, 1.05], [2**20, 31]])
        self.assertEqual(hgemm.lines[0].get_xydata().tolist(), [[8, 1.25]])
        self.assertEqual(hidden.lines[0].get_xydata().tolist(), [[8, -25], [2**20, 80]])
        self.assertEqual(idle.lines[1].get_xydata().tolist(), [[0, 0.5], [50, 99.5]])

    def test_the_heat_map_has_a_row_for_each_sender(self):
        cells = self.draw(PROFILE_CSV)[0].images[0].get_array()
        self.assertEqual(cells.tolist(), [[0, 2848, 0], [0, 0, 0], [8, 0, 0]])

    def test_odd_labels_reach_the_legend(self):
        legend = self.draw("Size,_hidden,$x$\n8,1,2\n")[0].get_legend()
        self.assertEqual([text.get_text()[1:] for text in legend.texts], ["_hidden", r"\$x\$"])

    def test_the_page_is_self_contained(self):
        page = self.report(self.write("in.csv", "Size,$\\bad{$,漢\n8,1,2\n80,2,3\n"), plots=True)
        self.assertEqual(self.job.stderr, "")
        embedded = [address for address in page.addresses if not address.startswith("#")]
        pngs = [
            (self.out / f"{kind}-pingpong.png").read_bytes() for kind in ("latency", "bandwidth")
        ]
        self.assertEqual(
            embedded, [f"data:image/png;base64,{base64.b64encode(png).decode()}" for png in pngs]
        )
        self.assertTrue(all(png.startswith(b"\x89PNG") for png in pngs))


if __name__ == "__main__":
    if importlib.util.find_spec("matplotlib") is None:
        print("skipped: matplotlib is not installed")
        sys.exit(SKIPPED)
    unittest.main()
