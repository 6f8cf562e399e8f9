"""Weir built as packagers do, as a part of another project, and with Cray's wrappers."""

import os
import re
import shutil
import unittest

from install_case import COUNT, HERE, MPI, ROOT, InstallCase, needs

LAUNCH = os.environ["TEST_LAUNCH"], 2
BUILD = "cmake", "--build", "build", "--parallel", 2
RING = ROOT / "tests/mpi/ring.c"


@needs("c++", "gfortran", "pkg-config")
class Builds(InstallCase):
    def install(self, prefix, *options):
        """Through DESTDIR, as a package is. `prefix` and all absolute folders lie in ./root."""
        root, stage = self.folder / "root", self.folder / "stage"
        shutil.rmtree(root, ignore_errors=True)
        options = "-UCMAKE_INSTALL_*", "-UCMAKE_SKIP_*", "-DBUILD_TESTING=OFF", *options
        self.configure_weir(ROOT, *options, f"-DCMAKE_INSTALL_PREFIX={prefix}")
        self.assertFalse((self.folder / "build/tests").exists())
        self.succeed(*BUILD)
        before = set(self.folder.iterdir())
        self.succeed("cmake", "--install", "build", DESTDIR=stage)
        self.assertEqual(set(self.folder.iterdir()) - before, {stage})
        (stage / root.relative_to("/")).rename(root)
        self.assertEqual([path for path in stage.rglob("*") if not path.is_dir()], [])
        shutil.rmtree(stage)
        for path in root.rglob("*"):
            self.assertTrue(path.exists(), f"{path} leads nowhere")
            self.assertFalse(path.is_file() and bytes(stage) in path.read_bytes(), path)

    def use(self, programs, lib, **variables):
        """Each thing that finds one installed folder from another."""
        run = programs / "weir-run", "-n", 2, "--no-bind"
        self.succeed(programs / "weir-info", "--help", **variables)
        self.succeed(programs / "weir-report", "--help")
        self.succeed(programs / "weir-mpicc", RING, "-o", "linked", **variables)
        self.assert_through_the_layer(*run, "./linked", **variables)
        self.succeed(os.environ["TEST_MPICC"], RING, "-o", "plain")
        self.assert_through_the_layer(*run, "--cuda-aware", "./plain", **variables)
        self.assert_through_the_layer(
            self.folder / "build/bin/weir-run", *run[1:], "--cuda-aware", "./plain", **variables
        )

        command = f"cc {COUNT} $(pkg-config --cflags --libs weir)"
        self.succeed("sh", "-c", command, PKG_CONFIG_PATH=lib / "pkgconfig")
        self.assert_counted(self.succeed(*LAUNCH, "./a.out"))
        for project in "consumer", "fortran_consumer":
            shutil.rmtree(self.folder / project, ignore_errors=True)
            options = f"-DCMAKE_PREFIX_PATH={lib}/cmake", f"-DEXAMPLES={ROOT}/examples"
            self.succeed("cmake", "-S", HERE / project, "-B", project, *options)
            self.succeed("cmake", "--build", project)
        self.assertIn("received 1,", self.succeed(*LAUNCH, "consumer/old_program", **variables))
        self.assert_halo(self.succeed(*LAUNCH, "fortran_consumer/halo"))

    def run_paths(self, *files):
        return re.findall(r"R(?:UN)?PATH +(.*)", self.succeed("objdump", "-p", *files))

    def test_packagers_options(self):
        root = self.folder / "root"
        with self.subTest("multiarch, with a run path of the packager's"):
            lib = root / "lib/some-linux-gnu"
            options = "-DCMAKE_INSTALL_LIBDIR=lib/some-linux-gnu", "-DCMAKE_INSTALL_RPATH=/given"
            self.install(root, *options, "-DCMAKE_INSTALL_RPATH_USE_LINK_PATH=OFF")
            self.use(root / "bin", lib)
            self.assertEqual(
                self.run_paths(root / "bin/weir-info", lib / "libweir.so"),
                ["$ORIGIN/../lib/some-linux-gnu:/given", "$ORIGIN:/given"],
            )
        with self.subTest("absolute folders, outside the prefix"):
            folders = {"BIN": "a/b/bin", "LIB": "c/lib64", "INCLUDE": "d/h", "DATAROOT": "e/data"}
            options = [f"-DCMAKE_INSTALL_{name}DIR={root / at}" for name, at in folders.items()]
            self.install(root / "prefix", *options)
            self.assertFalse((root / "prefix").exists())
            self.use(root / "a/b/bin", root / "c/lib64")
        for option in "CMAKE_SKIP_INSTALL_RPATH", "CMAKE_SKIP_RPATH":
            with self.subTest(option):
                self.install(root, f"-D{option}=ON")
                libraries = list(root.rglob("*.so.0"))
                self.assertEqual(self.run_paths(root / "bin/weir-info", *libraries), [])
        self.use(
            root / "bin", root / "lib", LD_LIBRARY_PATH=f"{root}/lib:{root}/lib/weir/gdasync/lib"
        )

    def test_as_a_subproject(self):
        self.configure_weir(HERE / "parent", "-DCMAKE_BUILD_TYPE=")
        self.assert_libraries_only()
        self.assertIn(
            "CMAKE_BUILD_TYPE:STRING=\n", (self.folder / "build/CMakeCache.txt").read_text()
        )
        self.succeed(*BUILD)
        self.assert_counted(self.succeed(*LAUNCH, "build/count"))
        self.assert_through_the_layer(*LAUNCH, "build/ring")
        self.assertIn("received 1,", self.succeed(*LAUNCH, "build/old_program"))
        self.assert_halo(self.succeed(*LAUNCH, "build/halo"))

    @needs(f"mpicc.{MPI}")
    def test_with_crays_wrappers(self):
        cray, root, log = self.folder / "craype", self.folder / "root", self.folder / "log"
        cray.mkdir()
        for name in "cc", "CC", "ftn":
            shutil.copy(HERE / "cray/cc", cray / name)
        variables = {"TEST_CRAY_LOG": log, "PE_ENV": "GNU", "CRAYPE_VERSION": "2.7.30"}
        self.configure_weir(ROOT, "-DWEIR_PROGRAMS=OFF", CC=cray / "cc", **variables)
        self.succeed(*BUILD, **variables)
        self.assertRegex(log.read_text(), r"\nftn .*-c .*weir\.f90")
        self.succeed("cmake", "--install", "build", "--prefix", root)
        for wrapper, name, *source in (
            ("mpicc", "cc", RING),
            ("mpicxx", "CC", "-xc++", RING),
            ("mpifort", "ftn", RING.with_suffix(".f90")),
        ):
            log.unlink()
            self.succeed(root / f"bin/weir-{wrapper}", *source, **variables)
            self.assertRegex(log.read_text(), f"^{name} .*-lweir-mpi")
            self.assert_through_the_layer(*LAUNCH, "./a.out")

        # A compiler that is no wrapper, as nvcc is none, still gets the MPI's flags.
        command = f"c++ -xc++ {COUNT} $(pkg-config --cflags --libs weir)"
        self.succeed("sh", "-c", command, PKG_CONFIG_PATH=root / "lib/pkgconfig")
        self.assert_counted(self.succeed(*LAUNCH, "./a.out"))
        options = "-S", HERE / "consumer", "-Bconsumer", f"-DCMAKE_PREFIX_PATH={root}"
        self.succeed("cmake", *options, CC=cray / "cc", **variables)
        self.succeed("cmake", "--build", "consumer", **variables)
        self.assert_counted(self.succeed(*LAUNCH, "consumer/count"))


if __name__ == "__main__":
    unittest.main(verbosity=2)
