"""Jobs under a real Slurm."""

import os
import sys
import unittest
from pathlib import Path

from run_case import AWKWARD, RUN, RunCase, run

ALLOCATE = ["salloc", "--quiet", "--nodes=2", "--ntasks=3"]


def nodes_of(ranks):
    return [(r.variables["SLURMD_NODENAME"], r.variables["LOCAL_RANK"]) for r in ranks]


class Slurm(RunCase):
    def test_srun_in_an_allocation(self):
        self.succeed(*ALLOCATE, RUN, "--hosts", "n1:1,n2:2", *self.probe, *AWKWARD)
        ranks = self.ranks(3)
        self.assertEqual(nodes_of(ranks), [("n1", "0"), ("n2", "0"), ("n2", "1")])
        for rank in ranks:
            self.assertEqual(rank.arguments, AWKWARD)
            self.assertEqual(rank.variables["SLURM_STEP_NUM_TASKS"], "3")

    def test_the_batch_script_is_ready_to_submit(self):
        options = ["--nodes", 2, "--gpus-per-node", 2, "--time", 5, "--log-dir", "my logs"]
        options += ["--topology", self.crossed_machine()]
        script = self.succeed(RUN, "--sbatch", *options, *self.probe, *AWKWARD).stdout
        self.succeed("sbatch", "--output=out", self.write("job.sh", script), cwd=self.folder)
        self.wait_until(lambda: not self.succeed("squeue", "--noheader").stdout)
        self.assertTrue((self.folder / "my logs").exists(), (self.folder / "out").read_text())
        ranks = self.ranks(4)
        self.assertEqual(nodes_of(ranks), [("n1", "0"), ("n1", "1"), ("n2", "0"), ("n2", "1")])
        self.assertEqual([rank.variables["WEIR_GPU"] for rank in ranks], list("0101"))
        self.assertEqual([rank.arguments for rank in ranks], [AWKWARD] * 4)
        self.assertEqual({rank.variables["CUDA_VISIBLE_DEVICES"] for rank in ranks}, {"0,1"})

    def test_from_a_shell_that_srun_started(self):
        shell = ["srun", "-N1", "-n2", "sh", "-c", '[ "$SLURM_PROCID" = 1 ] || exec "$@"', "sh"]
        self.succeed(*shell, RUN, *self.probe)
        self.assertEqual(self.ranks(2)[1].variables["SLURM_STEP_ID"], "1")

    def test_gpus_asked_for_by_task_stay_visible_to_all(self):
        for option in ("--gpus-per-task=1", "--ntasks-per-gpu=1"):
            allocate = ["salloc", "-N1", "-n2", option]
            job = self.succeed(*allocate, RUN, "printenv", "CUDA_VISIBLE_DEVICES")
            self.assertEqual(job.stdout.split(), ["0,1", "0,1"])

    def test_crays_pmi(self):
        options = ["--pmi=cray_shasta", "--hosts", "n1:1,n2:2"]
        job = self.succeed(*ALLOCATE, RUN, *options, "sh", "-c", "echo $PALS_RANKID:$LOCAL_RANK")
        self.assertEqual(sorted(job.stdout.split()), ["0:0", "1:0", "2:1"])

    def test_a_map_line_for_none_of_the_nodes_is_named(self):
        path = self.write("map", "n2 0 adapter=x\nn3 0 adapter=x\n")
        job = self.succeed(*ALLOCATE, RUN, "--dry-run", "--map", path)
        self.assertIn("map:2: this line matches no rank of the job\n", job.stderr)

    def test_exit_status(self):
        script = '[ "$SLURM_PROCID" = 1 ] || exec sleep 50; echo broken >&2; exit 6'
        self.assert_fails(run(*ALLOCATE, RUN, "sh", "-c", script), 6, "broken")

    def test_the_ranks_hear_of_a_signal_that_ends_the_job(self):
        rank = "trap 'touch got$SLURM_PROCID; exit 0' INT; "
        rank += "touch up$SLURM_PROCID; while :; do sleep 1; done"
        script = '"$@" & until [ -e up0 ] && [ -e up1 ]; do sleep 0.1; done; kill $!; wait $!'
        command = [RUN, "-n", 2, "sh", "-c", rank]
        job = run(*ALLOCATE, "sh", "-c", script, "sh", *command, cwd=self.folder)
        self.assertEqual(job.returncode, 143, job.stderr)
        self.assertEqual(len(list(self.folder.glob("got?"))), 2, job.stderr)

    def test_the_users_srun_without_pmi_is_stopped(self):
        job = run("srun", "-n", 2, RUN, "--place", *self.probe)
        self.assert_fails(job, 1, "would start 2 jobs of one rank")


if __name__ == "__main__":
    if "--inside" not in sys.argv:
        script = Path(__file__).with_name("with_slurm")
        os.execv(script, [script, sys.executable, "-B", __file__, "--inside"])
    # The two nodes are one machine with only loopback, so their ranks cannot share memory by name.
    os.environ.update(OMPI_MCA_btl="self,tcp", OMPI_MCA_btl_tcp_if_include="lo")
    os.environ.update(UCX_TLS="tcp,self", UCX_NET_DEVICES="lo")
    unittest.main(argv=sys.argv[:1])
