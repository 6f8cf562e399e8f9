"""Launchers that are not installed, by their variables and their options."""

import os
import unittest

from run_case import RUN, RunCase, run

# The last rank of nine, as the second of two in its node.
LAUNCHERS = {
    "jsrun": "JSM_NAMESPACE_RANK=8 JSM_NAMESPACE_SIZE=9 JSM_NAMESPACE_LOCAL_RANK=1 "
    "JSM_NAMESPACE_LOCAL_SIZE=2 PMIX_RANK=8",
    "Platform MPI": "MPI_RANKID=8 MPI_NRANKS=9 MPI_LOCALRANKID=1 MPI_LOCALNRANKS=2",
    "PALS": "PALS_RANKID=8 PALS_LOCAL_RANKID=1 PALS_LOCAL_SIZE=2 PMI_RANK=8 PMI_SIZE=9",
    "PALS with PMIx": "PALS_RANKID=8 PALS_LOCAL_RANKID=1 PALS_LOCAL_SIZE=2 PMIX_RANK=8",
    "Cray's PMI": "PALS_RANKID=8 PMI_RANK=8 PMI_SIZE=9 PMI_LOCAL_RANK=1 PMI_LOCAL_SIZE=2",
    "Flux": "FLUX_TASK_RANK=8 FLUX_JOB_SIZE=9 FLUX_TASK_LOCAL_ID=1 FLUX_JOB_NNODES=3 "
    "FLUX_JOB_ID=f2 PMI_RANK=8 PMI_SIZE=9",
    "Slurm": "SLURM_PROCID=8 SLURM_STEP_NUM_TASKS=9 SLURM_LOCALID=1 SLURM_NODEID=3 "
    "SLURM_STEP_TASKS_PER_NODE=3(x2),1,2",
    "by hand": "RANK=8 WORLD_SIZE=9 LOCAL_RANK=1 LOCAL_WORLD_SIZE=2 ALPS_APP_PE=8",
}
SLURM_SHELL = (
    "SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=1 SLURM_LOCALID=0 SLURM_NODEID=0 "
    "SLURM_STEP_TASKS_PER_NODE=1"
)
FLUX = """#!/bin/sh
[ "$*" = "job taskmap --to=multiline f2" ] || { echo no such job; exit 1; }
printf '%s\\n' '0: 1' '1: 1' '2: 1' '3: 11' '4: 11' '5: 11' '6: 11' '7: 0' '8: 0'
"""


class LauncherCase(RunCase):
    def install(self, name, script):
        self.write(name, script, 0o755)
        return {"PATH": f"{self.folder}:{os.environ['PATH']}"}


class Ranks(LauncherCase):
    def place(self, variables, *options):
        command = [RUN, "--place", "--verbose", "--topology", self.crossed_machine()]
        path = self.install("flux", FLUX)
        return run("env", *variables.split(), *command, "--pmi=none", *options, "true", **path)

    def assert_placed(self, variables, rank, local, local_size):
        """The machine has two CPUs, so a rank's share tells how many ranks it has counted."""
        row = self.table("-n", local_size, "--topology", self.crossed_machine())[local]
        job = self.place(variables)
        self.assertEqual(job.returncode, 0, job.stderr)
        place = f"gpu={row['gpu']} cpus={row['cpus']} "
        self.assertRegex(job.stderr, rf"(?m)^weir-run: rank {rank} on \S+: {place}")

    def test_each_launcher_alone_and_in_a_shell_from_srun(self):
        for name, variables in LAUNCHERS.items():
            with self.subTest(name):
                self.assert_placed(variables, 8, 1, 2)
                self.assert_placed(f"{SLURM_SHELL} {variables}", 8, 1, 2)

    def test_what_a_shell_on_a_cray_hands_down_is_ignored(self):
        shell = "PALS_RANKID=0 PALS_LOCAL_RANKID=0 PMI_LOCAL_RANK=0 PMI_LOCAL_SIZE=1 PMIX_RANK=0"
        self.assert_placed(f"{shell} PMI_RANK=8 PMI_SIZE=9 {LAUNCHERS['Slurm']}", 8, 1, 2)

    def test_flux_is_asked_only_about_several_nodes(self):
        job = "FLUX_JOB_ID=gone FLUX_TASK_RANK=3 FLUX_JOB_SIZE=4 FLUX_TASK_LOCAL_ID=3"
        self.assert_placed(f"{job} FLUX_JOB_NNODES=1", 3, 3, 4)
        self.assert_fails(self.place(f"{job} FLUX_JOB_NNODES=2"), 1, "(no such job): set RANK")

    def test_flux_with_more_ranks_in_a_node_than_the_mean(self):
        self.assert_placed(f"{LAUNCHERS['Flux']} FLUX_TASK_RANK=6 FLUX_TASK_LOCAL_ID=3", 6, 3, 4)

    def test_an_unknown_launcher_stops_the_rank(self):
        for variables in ("PMIX_RANK=0", "PMI_RANK=0 PMI_SIZE=2", "LSF_PM_TASKID=2"):
            name = variables.partition("=")[0]
            self.assert_fails(self.place(variables), 1, f"sets {name}, but tells no rank in")
        job = self.place(f"{SLURM_SHELL} PMIX_RANK=0 ALPS_APP_PE=3")
        self.assert_fails(job, 1, "sets ALPS_APP_PE, but")

    def test_a_launcher_that_tells_nothing_stops_the_job(self):
        script = '#!/bin/sh\nwhile [ "$1" != -n ]; do shift || exit; done; shift 2; exec "$@"'
        job = run(RUN, "--launcher", self.write("mute", script, 0o755), "-n", 2, "true")
        self.assert_fails(job, 1, "the launcher tells no rank")

    def test_a_program_may_start_alone_also_in_a_batch_script(self):
        for variables in (
            "",
            "SLURM_JOB_ID=1 SLURM_PROCID=0 SLURM_LOCALID=0 SLURM_NTASKS=8",
            "LSB_JOBID=1 LSF_PM_TASKID=1",
            "FLUX_URI=local:///none",
            "PMI_RANK=0 PMI_SIZE=1",
            SLURM_SHELL,
        ):
            self.assert_placed(variables, 0, 0, 1)

    def test_the_launcher_must_speak_the_pmi(self):
        for name, pmi, is_spoken in (
            ("Slurm", "pmix_v4", False),
            ("Slurm", "pmi2", False),
            ("Slurm", "cray_shasta", False),
            ("PALS with PMIx", "pmi2", False),
            ("PALS with PMIx", "pmix", True),
            ("PALS", "cray_shasta", True),
            ("Flux", "pmi2", True),
        ):
            job = self.place(LAUNCHERS[name], "--pmi", pmi)
            self.assertEqual(job.returncode, int(not is_spoken), job.stderr)
            self.assertEqual("would start 9 jobs of one rank" in job.stderr, not is_spoken)

    def test_a_map_may_name_other_nodes_where_the_size_is_not_told(self):
        first = f"{LAUNCHERS['PALS with PMIx']} PALS_RANKID=0 PALS_LOCAL_RANKID=0"
        options = ["--map", self.write("map", "elsewhere 0 gpu=0\n")]
        self.assertNotIn("matches no rank", self.place(first, *options).stderr)
        self.assertIn("matches no rank", self.place(f"{first} PMI_SIZE=2", *options).stderr)


class Commands(LauncherCase):
    def launch(self, version, *arguments):
        script = f'#!/bin/sh\n[ "$1" = --version ] && echo "{version}" || echo "$@"'
        return run(RUN, "--launcher", self.write("mpiexec", script, 0o755), *arguments, "true")

    def assert_options(self, version, arguments, options):
        job = self.launch(version, *arguments.split())
        self.assertEqual(job.stdout.partition(" /")[0], options, job.stderr)

    def test_intel(self):
        version = "Intel(R) MPI Library for Linux* OS, Version 2021.17"
        for arguments, options in {
            "-n 2": "-n 2",
            "-H a:2,b:2,c:1": "-ppn 2 -hosts a,b,c -n 5",
            "-H a:1,b:2": "-ppn 1 -hosts a,b,b -n 3",
        }.items():
            self.assert_options(version, arguments, f"-genv I_MPI_PIN off {options}")

    def test_pals(self):
        version, options = "mpiexec version 1.8.0 revision 0", "--cpu-bind none --no-transfer"
        self.assert_options(version, "-n 2", f"{options} -n 2")
        self.assert_options(version, "-n 7 -H a,b", f"{options} --ppn 4 --hosts a,b -n 7")
        self.assert_fails(self.launch(version, "-H", "a:1,b:2"), 2, "the same number of ranks")

    def test_no_launcher_inherits_slurms_binding_of_gpus(self):
        binding = {
            "SLURM_GPUS_PER_TASK": "1",
            "SLURM_TRES_PER_TASK": "gres/gpu=1",
            "SLURM_TRES_BIND": "gres/gpu:per_task:1",
            "SLURM_GPU_BIND": "closest",
            "SLURM_NTASKS_PER_GPU": "1",
            "SLURM_NTASKS_PER_TRES": "1",
        }
        script = "#!/bin/sh\necho pmi2; env | grep ^SLURM_"
        for name in ("srun", "mpiexec"):
            options = ["--launcher", self.write(name, script, 0o755), "--pmi=pmi2", "-n", 2]
            job = self.succeed(RUN, *options, "true", SLURM_GPUS="2", **binding)
            self.assertIn("SLURM_GPUS=2", job.stdout)
            self.assertEqual([name for name in binding if name in job.stdout], [])

    def test_gpus_that_follow_from_the_tasks_are_asked_for(self):
        job = {"SLURM_NTASKS": "16", "SLURM_NTASKS_PER_GPU": "2", "SLURM_JOB_NUM_NODES": "2"}
        script = "#!/bin/sh\necho pmi2; env | grep ^SLURM_GPUS; true"
        for name, ranks, request in (
            ("srun", 2, "SLURM_GPUS=2"),
            ("srun", 5, "SLURM_GPUS=3"),
            ("srun", 32, "SLURM_GPUS=8"),
            ("mpiexec", 5, "SLURM_GPUS_PER_NODE=4"),
        ):
            options = ["--launcher", self.write(name, script, 0o755), "--pmi=pmi2", "-n", ranks]
            self.assertEqual(
                self.succeed(RUN, *options, "true", **job).stdout.split()[1:], [request]
            )


if __name__ == "__main__":
    unittest.main()
