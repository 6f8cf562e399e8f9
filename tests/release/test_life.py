"""weir-life goes on from the files of a release, on another number of ranks."""

from pathlib import Path

from life_case import LifeCase, highlife, main, world_cells

FILES = Path(__file__).resolve().parent / "0.1.0"
CELLS = world_cells((FILES / "world.rle").read_text())


class FirstRelease(LifeCase):
    def copy(self, name):
        return self.write(name, (FILES / name).read_bytes())

    def assert_at_generation_20(self, printed):
        for line in "rule B36/S23:T37,20", "generation 20", "population 191":
            self.assertIn(line, printed.splitlines())
        self.assertEqual(world_cells(self.read("out.rle")), highlife(CELLS, 37, 20, 10))

    def test_a_checkpoint_resumes_and_its_statistics_go_on(self):
        world, stats = self.copy("world.pbm"), self.copy("population.csv")
        files = "--checkpoint", world, "--output", "out.rle", "--stats", stats, "--stats-every", 5
        self.assert_at_generation_20(self.life("--input", world, "--until", 20, *files, ranks=3))
        self.assertEqual(
            self.read(stats), "generation,population\n0,265\n5,205\n10,243\n15,209\n20,191\n"
        )

    def test_an_rle_keeps_its_place_rule_and_generation(self):
        options = "--input", self.copy("world.rle"), "--generations", 10, "--output", "out.rle"
        self.assert_at_generation_20(self.life(*options))

    def test_a_seed_gives_the_same_soup(self):
        soup = "--random", 0.4, "--seed", 7, "--size", "37x20"
        self.assert_at_generation_20(self.life(*soup, "--until", 20, "--output", "out.rle"))


main()
