"""Unchanged programs: built with the wrappers of an installation that has moved, or preloaded."""

import itertools
import os
import re
import shlex
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

HERE = Path(__file__).parent
LAUNCH = os.environ["TEST_LAUNCH"]
BUILD = Path(os.environ["TEST_BUILD"])
MPICC = os.environ["TEST_MPICC"]
AWARE = os.environ["TEST_CUDA_AWARE"]
FLAGS = [f"-fsanitize={names}" for names in os.environ["TEST_SANITIZE"].split()]
THROUGH_WEIR = "received 1 messages"
LAYER = BUILD / "lib/libweir-mpi.so"

os.environ.update(OMPI_MCA_odls_base_sigkill_timeout="0", WEIR_LOG="info")


def run(*command, **variables):
    return subprocess.run(
        command, env=os.environ | variables, capture_output=True, text=True, check=False
    )


class Programs(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        folder = tempfile.TemporaryDirectory()
        cls.addClassCleanup(folder.cleanup)
        cls.folder = Path(folder.name)
        for part in "src", "compat/mpi":
            command = "cmake", "--install", BUILD / part, "--prefix", cls.folder / "first"
            subprocess.run(command, check=True, capture_output=True)
        cls.prefix = (cls.folder / "first").rename(cls.folder / "moved here")

    def succeed(self, *command, **variables):
        job = run(*command, **variables)
        self.assertEqual(job.returncode, 0, job.stdout + job.stderr)
        return job

    def build(self, compiler, *arguments):
        program = self.folder / self.id()
        self.succeed(compiler, *FLAGS, *arguments, "-o", program)
        return program

    def assert_ring(self, *command, launcher=LAUNCH, ranks="2", **variables):
        job = self.succeed(launcher, ranks, *command, **{"WEIR_MPI": "always"} | variables)
        self.assertIn("rank 0 got 1", job.stdout)
        self.assertIn("rank 1 got 0", job.stdout)
        self.assertNotIn("warning", job.stderr)
        return job

    def assert_aware(self, job):
        self.assertIn(f"macro {AWARE}, query {AWARE}", job.stdout)
        self.assertIn(THROUGH_WEIR, job.stderr)

    def test_c_in_two_steps_through_a_link(self):
        link = self.folder / "cc"
        link.symlink_to(self.prefix / "bin/weir-mpicc")
        self.succeed(link, "-Wall", "-Werror", "-c", HERE / "ring.c", "-o", self.folder / "ring.o")
        self.assert_aware(self.assert_ring(self.build(link, self.folder / "ring.o"), "leave-open"))

    @unittest.skipUnless(shutil.which("g++"), "no g++")
    def test_cxx(self):
        compiler = self.prefix / "bin/weir-mpicxx"
        self.assert_aware(self.assert_ring(self.build(compiler, "-xc++", HERE / "ring.c")))

    @unittest.skipUnless(shutil.which("gfortran"), "no gfortran")
    def test_fortran(self):
        program = self.build(self.prefix / "bin/weir-mpifort", HERE / "ring.f90")
        self.assertIn(THROUGH_WEIR, self.assert_ring(program).stderr)

    @unittest.skipUnless(shutil.which("pkg-config"), "no pkg-config")
    def test_pkg_config(self):
        (self.folder / "plain").symlink_to(self.prefix)  # pkg-config mangles spaces
        path = str(self.folder / "plain/lib/pkgconfig")
        job = self.succeed("pkg-config", "--cflags", "--libs", "weir-mpi", PKG_CONFIG_PATH=path)
        self.assert_aware(
            self.assert_ring(self.build(MPICC, HERE / "ring.c", *shlex.split(job.stdout)))
        )

    if not FLAGS:  # a sanitizer's library must be loaded first

        def test_preloaded(self):
            command = (
                "env",
                f"LD_PRELOAD={LAYER}",
                self.build(MPICC, HERE / "ring.c"),
            )
            self.assertIn(THROUGH_WEIR, self.assert_ring(*command).stderr)
            quiet = "never" if Path("/dev/nvidiactl").exists() else "auto"
            self.assertEqual(self.assert_ring(*command, WEIR_MPI=quiet).stderr, "")
            job = run(LAUNCH, "1", *command, WEIR_MPI="sometimes")
            self.assertNotEqual(job.returncode, 0)
            self.assertIn("WEIR_MPI=sometimes: expected auto|always|never", job.stderr)

        def build_tool(self, style):
            tool = self.folder / f"{style}.so"
            flags = "-shared", "-fPIC", "-D_GNU_SOURCE", f"-D{style}"
            self.succeed(MPICC, *flags, HERE / "tool.c", "-o", tool)
            return tool

        def run_with_tool(self, style, is_ahead):
            tool = self.build_tool(style)
            libraries = [tool, LAYER] if is_ahead else [LAYER, tool]
            written = self.folder / f"{style}-{is_ahead}"
            job = self.succeed(
                *(LAUNCH, "2", "env", "LD_PRELOAD={}:{}".format(*libraries)),
                *(self.build(MPICC, HERE / "traced.c"), written),
                WEIR_MPI="always",
                OMPI_MCA_io="^ompio",
            )
            self.assertIn("rank 0 got 1", job.stdout)
            self.assertIn("rank 1 got 0", job.stdout)
            self.assertEqual(job.stderr.count(THROUGH_WEIR), 2)
            self.assertEqual(written.read_text(), "abcd")
            for call in "MPI_Init", "MPI_File_write_at", "MPI_Finalize":
                self.assertEqual(job.stdout.count(f"the tool saw {call}"), 2, call)
            return job

        def test_a_tool_sees_the_programs_calls_in_either_order(self):
            for style, is_ahead in ("PMPI", 1), ("PMPI", 0), ("BY_DLSYM", 1), ("ALSO_PMPI", 1):
                with self.subTest(style=style, is_ahead=is_ahead):
                    job = self.run_with_tool(style, is_ahead)
                    self.assertEqual(job.stdout.count("the tool saw MPI_Waitall"), 2)
                    self.assertNotIn("warning", job.stderr)

        def test_a_tool_that_would_skip_the_layer_runs_beneath_it_and_is_named(self):
            for style in "BY_DLSYM", "ALSO_PMPI", "MIXED":
                with self.subTest(style):
                    job = self.run_with_tool(style, is_ahead=False)
                    self.assertIn(f"{style}.so does not see the messages", job.stderr)

        def test_a_tool_beneath_may_have_another_behind_it(self):
            program = self.build(MPICC, HERE / "ring.c")
            preload = f"LD_PRELOAD={LAYER}:{self.build_tool('BY_DLSYM')}:{self.build_tool('PMPI')}"
            job = self.succeed(LAUNCH, "2", "env", preload, program, WEIR_MPI="always")
            self.assertEqual(job.stdout.count("the tool saw MPI_Finalize"), 4)
            self.assertEqual(job.stderr.count(THROUGH_WEIR), 2)

        def test_with_libmp_which_wraps_mpi_init_too(self):
            program = self.build(MPICC, HERE / "ring.c")
            for libraries in itertools.permutations([LAYER, BUILD / "lib/libmp.so"]):
                job = self.assert_ring("env", "LD_PRELOAD={}:{}".format(*libraries), program)
                self.assertIn(THROUGH_WEIR, job.stderr)

        def test_an_error_handler_in_file_open_reaches_the_layer(self):
            self.assert_ring("env", f"LD_PRELOAD={LAYER}", self.build(MPICC, HERE / "handler.c"))

        def test_behind_the_mpi_it_says_that_it_is_off(self):
            listing = self.succeed("ldd", LAYER).stdout
            mpi = re.search(r"libmpi(?:ch)?\.so\S* => (\S+)", listing)[1]
            job = self.succeed("true", LD_PRELOAD=f"{mpi}:{LAYER}")
            self.assertIn("libweir-mpi is off, as the MPI is loaded ahead of it", job.stderr)

        def test_dlopen_needs_no_static_tls(self):
            self.assertNotIn("STATIC_TLS", self.succeed("readelf", "--dynamic", LAYER).stdout)

        def test_a_rank_without_the_layer_is_named(self):
            script = f'[ "${{OMPI_COMM_WORLD_RANK:-$PMI_RANK}}" = 0 ] && export LD_PRELOAD={LAYER}'
            program = self.build(MPICC, HERE / "ring.c")
            job = run(LAUNCH, "2", "sh", "-c", f"{script}; exec {program}", WEIR_TIMEOUT="1")
            self.assertNotEqual(job.returncode, 0)
            self.assertIn("started without libweir-mpi", job.stderr)

        def test_beside_a_job_without_the_layer(self):
            program = self.build(MPICC, HERE / "spawn.c")
            tcp = {"OMPI_MCA_btl": "self,tcp", "OMPI_MCA_btl_tcp_if_include": "lo"}
            if run(LAUNCH, "1", program, TEST_DEADLINE="20", **tcp).returncode != 0:
                self.skipTest("this MPI cannot spawn")
            preload = f"LD_PRELOAD={LAYER}"
            job = self.succeed(LAUNCH, "1", "env", preload, program, WEIR_MPI="always", **tcp)
            self.assertEqual(job.stdout.count("2 processes"), 2)

    def assert_threads(self, compiler, calls_weir, ranks, **variables):
        native = "-DCALLS_WEIR", f"-I{self.prefix}/include", f"-L{BUILD}/lib", "-lweir"
        flags = (*native, f"-Wl,-rpath,{BUILD}/lib") if calls_weir else ()
        program = self.build(compiler, HERE / "level.c", *flags)
        job = self.succeed(LAUNCH, ranks, program, WEIR_MPI="always", **variables)
        self.assertIn(f"multiple: {calls_weir}", job.stdout)

    def test_only_a_program_that_calls_weir_gets_the_threads_that_weir_run_offers(self):
        layered = self.prefix / "bin/weir-mpicc"
        for compiler, calls_weir in (MPICC, 1), (layered, 1), (layered, 0):
            with self.subTest(compiler=compiler, calls_weir=calls_weir):
                self.assert_threads(compiler, calls_weir, "1", WEIR_THREAD_MULTIPLE="1")

    def test_between_nodes_the_layer_gives_threads_to_a_program_that_calls_weir(self):
        self.assert_threads(self.prefix / "bin/weir-mpicc", 1, "2", WEIR_RANKS_PER_NODE="1")

    def test_funneled_on_two_hosts(self):
        launcher = HERE.parent / "two_hosts"
        if run(launcher, "1", "true").returncode == 77:
            self.skipTest("no namespaces")
        program = self.build(self.prefix / "bin/weir-mpicc", HERE / "ring.c")
        job = self.assert_ring(program, launcher=launcher, ranks="1")
        self.assertIn("received 1 messages straight from the network", job.stderr)


if __name__ == "__main__":
    unittest.main()
