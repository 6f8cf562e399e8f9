"""Options, lists of hosts, and the commands that weir-run writes."""

import os
import unittest
from collections import Counter

from run_case import AWKWARD, RUN, RunCase, run


class Usage(RunCase):
    def test_help_and_version(self):
        self.assertIn("--hostfile", self.succeed(RUN, "--help").stdout)
        self.assertRegex(self.succeed(RUN, "--version").stdout, r"^weir-run \d+\.\d+\.\d+\n$")

    def test_errors(self):
        for arguments, text in {
            "-n 2": "name a program",
            "true": "number of ranks",
            "-n 0 true": "'0' is not a number",
            "-np 2 true": "-n in place of -np",
            "-n 2 --profile=most true": "'most' is not one of summary, all",
            "-n 2 --log-mode merged true": "goes with --log-dir",
            "-n 2 --time 5 true": "--time goes with --sbatch",
            "--place -n 2 true": "for your own launcher",
            "-n 2 --env NOT_SET_HERE true": "NOT_SET_HERE is not set",
            "-n 2 --map absent true": "'absent': No such file",
            "-n 2 --hostfile . true": "'.': Is a directory",
            f"-n 2 --topology {__file__} true": "is not XML that hwloc",
            "--dry-run -n 5 --hosts a:2,b:2": "5 ranks do not fit the hosts' 4 slots",
            "--dry-run --hosts=-oProxyCommand": "is not a host name",
            "--sbatch true": "needs -n or --gpus-per-node",
            "--sbatch -n 1 --time soon true": "'soon' is not MINUTES",
        }.items():
            with self.subTest(arguments):
                self.assert_fails(run(RUN, *arguments.split()), 2, text)


class Hosts(RunCase):
    def counts(self, *arguments):
        return list(Counter(row["host"] for row in self.table(*arguments)).items())

    def test_sharing_out(self):
        self.assertEqual(self.counts("-H", "a:2,b:3"), [("a", 2), ("b", 3)])
        self.assertEqual(self.counts("-H", "a:2,b:3,c:1", "-n", 3), [("a", 2), ("b", 1)])
        self.assertEqual(self.counts("-H", "a,b,c", "-n", 7), [("a", 3), ("b", 2), ("c", 2)])
        self.assertEqual(self.counts("-H", "a,b:1", "-n", 4), [("a", 3), ("b", 1)])
        self.assertEqual(self.counts("-H", "a,b,a"), [("a", 2), ("b", 1)])

    def test_every_spelling_of_a_hostfile(self):
        for text in (
            "a slots=2\nb slots=1\n",
            "a:2\nb:1",
            "a\na\nb\n",
            "\ufeff# ours\r\n\r\n  a\tSlots = 2 max_slots=8 # new\r\nb max-slots=1\r\n",
        ):
            self.assertEqual(self.counts("--hostfile", self.write("h", text)), [("a", 2), ("b", 1)])

    def test_bad_hostfiles(self):
        for content, text in (
            ("a\nb slots=two\n", "h:2: 'two' is not a number of slots"),
            ("a b\n", "h:1: unexpected 'b'"),
            ("a:2 slots=3\n", "h:1: the slots are given twice"),
            ("# none\n", "names no host"),
            ("# old\ra\rb\r", "h:1: lines must end with LF or CRLF"),
            ("a\n".encode("utf-16"), "h:1: this is not plain text"),
        ):
            self.assert_fails(
                run(RUN, "--dry-run", "--hostfile", self.write("h", content)), 2, text
            )


class Commands(RunCase):
    def test_the_printed_command_runs(self):
        text = self.succeed(RUN, "--dry-run", "-n", 1, "printf", "%s\\0", *AWKWARD).stdout
        job = self.succeed("sh", "-c", text.split("\n\n")[1])
        self.assertEqual(job.stdout.split("\0")[:-1], AWKWARD)

    def test_batch_script(self):
        options = "--nodes 2 --gpus-per-node 4 --time 1:30:00 --module cuda/12 --mps"
        job = self.succeed(RUN, "--sbatch", *options.split(), "--module", "a;b", "./my\napp", "$x")
        self.assertEqual(
            job.stdout.partition("\nexec ")[0].splitlines(),
            [
                "#!/bin/bash -l",
                "#SBATCH --job-name=my_app",
                "#SBATCH --nodes=2",
                "#SBATCH --ntasks=8",
                "#SBATCH --ntasks-per-node=4",
                "#SBATCH --cpus-per-task=2",
                "#SBATCH --gres=gpu:4",
                "#SBATCH --time=1:30:00",
                "",
                "module load cuda/12 'a;b' || exit",
            ],
        )
        self.assertTrue(job.stdout.endswith(" --mps -- './my\napp' '$x'\n"), job.stdout)

    def test_an_srun_without_the_pmi_is_not_used(self):
        self.write("srun", "#!/bin/sh\necho 'srun: none'\n", 0o755)
        slurm = {"PATH": f"{self.folder}:{os.environ['PATH']}", "SLURM_JOB_ID": "1"}
        job = self.succeed(RUN, "--dry-run", "-n", 2, "true", **slurm)
        self.assertIn("does not offer pmi", job.stderr)
        self.assertIn("\n" + os.environ["TEST_MPIEXEC"], job.stdout)
        job = run(RUN, "--launcher", "srun", "-n", 2, "true", **slurm)
        self.assert_fails(job, 1, "does not offer pmi")


if __name__ == "__main__":
    unittest.main()
