"""The installation in $TEST_PREFIX works by itself, wherever it lies."""

import csv
import os
import re
import shlex
import shutil
import unittest
from pathlib import Path

from install_case import COUNT, HERE, MPI, OTHER_MPI, ROOT, InstallCase, needs

PREFIX = Path(os.environ["TEST_PREFIX"])
BIN = PREFIX / "bin"
PROGRAMS = sorted(BIN.glob("weir-*"))
LAUNCH = (BIN / "weir-run", "-n", 2, "--no-bind")
TWO_HOSTS = (ROOT / "tests/two_hosts", 1)
GDASYNC = PREFIX / "lib/weir/gdasync"
LIBRARIES = [PREFIX / f"lib/lib{name}.so" for name in ("weir", "weir-mpi")]
LIBRARIES += [GDASYNC / f"lib/lib{name}.so" for name in ("mp", "mpcomm", "gdsync")]
EXAMPLES = PREFIX / "share/doc/weir/examples"
MPIFORT = os.environ["TEST_MPICC"].replace("mpicc", "mpifort")
GLIDER = "x = 3, y = 3, rule = B3/S23\nbo$2bo$3o!\n"


class Files(InstallCase):
    def test_weirs_libraries_are_found_in_the_tree(self):
        found = set()
        for file in *PROGRAMS, *LIBRARIES:
            if file.read_bytes().startswith(b"\x7fELF"):
                output = self.succeed("ldd", file)
                self.assertNotIn("not found", output, file)
                found.update(re.findall(rf"-{MPI}\.so\.0 => (.*) \(", output))
        self.assertEqual(
            {Path(path).resolve().parent for path in found},
            {library.resolve().parent for library in LIBRARIES},
        )

    def test_libmps_names_stay_out_of_the_folders_that_packages_share(self):
        for name in "include/mp.h", "include/comm.h", "include/gdsync", "lib/libmp.so":
            self.assertTrue((GDASYNC / name).exists(), name)
            self.assertFalse((PREFIX / name).exists(), name)

    def test_no_text_names_the_sources_or_the_build(self):
        files = [*PROGRAMS, *PREFIX.glob("lib/pkgconfig/weir*"), *PREFIX.glob("lib/cmake/weir/*")]
        for file in files:
            content = file.read_bytes()
            if not content.startswith(b"\x7fELF"):
                for place in ROOT, os.environ.get("TEST_BUILD", ROOT):
                    self.assertNotIn(f"{place}/", content.decode(), file)

    @needs("groff")
    def test_each_program_has_a_page_with_its_options(self):
        self.assertEqual(len(PROGRAMS), 9)
        for program in PROGRAMS:
            pages = PREFIX / "share/man"
            options = shlex.split("-man -ww -Tascii -P-cbou -rLL=400n")
            page = self.succeed("groff", *options, "-I", pages, pages / f"man1/{program.name}.1")
            self.assertIn(program.name, page)
            self.assertNotIn("warning:", page)
            if not program.name.startswith("weir-mpi"):
                for option in re.findall(r"--[a-z-]+", self.succeed(program, "--help")):
                    self.assertIn(option, page, program.name)


class Jobs(InstallCase):
    def check_life(self, *launch):
        """The glider flies through both ranks' rows, and ends in its third phase."""
        (self.folder / "glider.rle").write_text(GLIDER)
        options = shlex.split("--input glider.rle --size 64x64 --generations 258 --output last.rle")
        self.succeed(*launch, BIN / "weir-life", *options, "--png", "last.png")
        self.assertIn("2bo$obo$b2o!", (self.folder / "last.rle").read_text())

    def measure(self, *launch):
        options = shlex.split("pingpong --quick --sizes 8,64K --memory host --csv run.csv")
        self.succeed(*launch, BIN / "weir-bench", *options)
        with (self.folder / "run.csv").open() as file:
            rows = list(csv.DictReader(file))
        self.assertEqual({row["mode"] for row in rows}, {"mpi", "weir-now", "weir-stream"})
        return rows

    def test_life(self):
        self.check_life(*LAUNCH)
        self.assertTrue((PREFIX / "share/weir/patterns/replicator.rle").exists())

    def test_bench_and_its_report(self):
        self.measure(*LAUNCH)
        self.succeed(BIN / "weir-report", "run.csv", "--out", "report", "--no-plots")
        self.assertIn("weir-stream", (self.folder / "report/report.html").read_text())

    def test_on_two_hosts(self):
        self.check_life(*TWO_HOSTS)
        self.assertEqual({row["peer_host"] for row in self.measure(*TWO_HOSTS)}, {"hostB"})

    @needs("cc")
    def test_the_layer_is_preloaded_on_two_hosts(self):
        self.succeed(os.environ["TEST_MPICC"], ROOT / "tests/mpi/ring.c", "-o", "ring")
        place = (BIN / "weir-run", "--place", "--no-bind", "--cuda-aware")
        output = self.succeed(*TWO_HOSTS, *place, "./ring", WEIR_MPI="always", WEIR_LOG="info")
        self.assertEqual(output.count("received 1 messages straight from the network"), 2, output)


class Builds(InstallCase):
    def pkg_config_path(self):
        (self.folder / "weir").symlink_to(PREFIX)  # pkg-config mangles spaces
        return self.folder / "weir/lib/pkgconfig"

    @needs("cc", "pkg-config")
    def test_pkg_config(self):
        path = self.pkg_config_path()
        flags = self.succeed("pkg-config", "--cflags", "--libs", "weir", PKG_CONFIG_PATH=path)
        version = self.succeed("pkg-config", "--modversion", "weir", PKG_CONFIG_PATH=path)
        self.assertEqual(f"weir-run {version}", self.succeed(BIN / "weir-run", "--version"))
        for compiler in os.environ["TEST_MPICC"], "cc":
            self.succeed(compiler, "-Wall", "-Wextra", "-Werror", COUNT, *shlex.split(flags))
            self.assert_counted(self.succeed(*LAUNCH, "./a.out"))
        with self.subTest("on two hosts"):
            self.assert_counted(self.succeed(*TWO_HOSTS, "./a.out"))

    @needs("cc")
    def test_a_program_for_libmp_needs_only_its_prefix(self):
        lib = GDASYNC / "lib"
        flags = f"-I{GDASYNC}/include", f"-L{lib}", f"-Wl,-rpath,{lib}"
        flags += "-include", "weir/detail/layout.h"  # as the headers for kernels do
        flags += "-lmpcomm", "-lmp", "-lgdsync", "-lgdrapi"
        source = ROOT / "tests/mp/old_program.c"
        self.succeed(os.environ["TEST_MPICC"], source, *flags, LIBRARY_PATH=lib / "stubs")
        self.assertIn("received 1,", self.succeed(*LAUNCH, "./a.out"))

    def configure(self, *options, project="consumer"):
        return "cmake", "-S", HERE / project, "-B.", f"-DCMAKE_PREFIX_PATH={PREFIX}", *options

    @needs("c++", "cmake")
    def test_cmake(self):
        self.succeed(*self.configure())
        self.succeed("cmake", "--build", ".")
        self.assert_counted(self.succeed(*LAUNCH, "./count"))
        self.assert_through_the_layer(*LAUNCH, "./ring")
        self.assertIn("received 1,", self.succeed(*LAUNCH, "./old_program"))

    @needs("cmake", "gfortran")
    def test_cmake_with_fortran(self):
        self.succeed(*self.configure(f"-DEXAMPLES={EXAMPLES}", project="fortran_consumer"))
        self.succeed("cmake", "--build", ".")
        self.assert_halo(self.succeed(*LAUNCH, "./halo"))
        self.assert_through_the_layer(*LAUNCH, "./ring")

    @needs("gfortran", "pkg-config")
    def test_the_manuals_commands_for_fortran(self):
        """One way takes the compiled module, and the other its source alone."""
        manual = (PREFIX / "share/doc/weir/docs/fortran.md").read_text()
        ways = re.findall(r"```sh\n([^`]+)```", manual)
        self.assertEqual(len(ways), 2)
        self.pkg_config_path()
        shutil.copy(EXAMPLES / "halo.f90", self.folder)
        for way in ways:
            commands = way.replace("mpicc", os.environ["TEST_MPICC"]).replace("mpifort", MPIFORT)
            self.succeed("sh", "-ec", commands.replace("$HOME", str(self.folder)))
            self.assert_halo(self.succeed(*LAUNCH, "./halo"))
            (self.folder / "halo").unlink()

    @needs("cc", "modulecmd", "pkg-config")
    def test_the_environment_module(self):
        (self.folder / "site/weir").mkdir(parents=True)
        (self.folder / "site/weir/1").symlink_to(*PREFIX.glob(f"share/modulefiles/weir/*-{MPI}"))
        script = f"""eval "$(modulecmd sh load weir)"
            {os.environ["TEST_MPICC"]} "$0" -lweir && weir-run -n 2 --no-bind ./a.out
            command -v weir-run; pkg-config --variable=mpi weir; echo "$MANPATH $CMAKE_PREFIX_PATH"
        """
        output = self.succeed("sh", "-ec", script, COUNT, MODULEPATH=self.folder / "site")
        self.assert_counted(output)
        prefix = re.escape(str(PREFIX.resolve()))
        self.assertRegex(output, rf"{prefix}/bin/weir-run\n{MPI}\n")
        self.assertRegex(output, rf"\n{prefix}/share/man:.* {prefix}/lib/cmake\n")

    @needs("c++", "cmake", f"mpicc.{OTHER_MPI}")
    def test_cmake_refuses_another_mpi(self):
        job = self.attempt(*self.configure(f"-DMPI_C_COMPILER=mpicc.{OTHER_MPI}"))
        self.assertNotEqual(job.returncode, 0)
        self.assertIn(f"Weir was built for {MPI}", " ".join(job.stdout.split()))

    if os.environ.get("TEST_README"):  # set by scripts/test-install, with CUDA

        @needs("nvcc", "pkg-config")
        def test_the_readmes_program_by_the_readmes_commands(self):
            readme = (ROOT / "README.md").read_text()
            (self.folder / "count.cu").write_text(re.search(r"```cuda\n([^`]+)```", readme)[1])
            build, launch = re.search(r"^(nvcc .*)\n(.*)\n```", readme, re.MULTILINE).groups()
            path = f"{BIN}:{os.environ['PATH']}"
            paths = {"PKG_CONFIG_PATH": self.pkg_config_path(), "PATH": path}
            self.succeed("sh", "-c", build, **paths)
            output = self.attempt("sh", "-c", launch, **paths).stdout
            if re.search("no CUDA driver|no CUDA-capable device", output):
                self.skipTest("it builds and starts, but there is no GPU")
            self.assert_counted(output)


if __name__ == "__main__":
    unittest.main(verbosity=2)
