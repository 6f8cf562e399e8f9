"""The tables of the benchmarks of growth."""

import unittest

from report_case import ReportCase

GROWTH_CSV = """\
benchmark,mode,bytes,median_us,ranks,case,items,threads
matching,weir-now,8,6.0,4,posted-reversed,7500,
matching,weir-now,8,1.5,4,posted-reversed,750,
threads,weir-stream,8,2.0,4,,,1
threads,weir-stream,8,0.8,4,,,4
"""


class Growth(ReportCase):
    def test_ratios_are_over_the_fewest(self) -> None:
        sections = self.report(self.write("run.csv", GROWTH_CSV)).sections
        self.assertEqual(
            sections["matching"][1:],
            [
                ["weir-now", "posted-reversed", "8 B", "750", "1.50", "1.00"],
                ["weir-now", "posted-reversed", "8 B", "7,500", "6.00", "4.00"],
            ],
        )
        self.assertEqual(sections["threads"][2], ["weir-stream", "8 B", "4", "1.25", "2.50"])

    def test_a_missing_count_is_named(self) -> None:
        self.assert_refused(GROWTH_CSV.replace("7500", ""), "the row has no items")


if __name__ == "__main__":
    unittest.main()
