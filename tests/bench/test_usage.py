"""Bad command lines get an error that names the cause."""

import unittest

from bench_case import BENCH, BenchCase, launch, run

MISTAKES = {
    "": "name a benchmark",
    "pingpang": "'pingpang' is not a benchmark",
    "pingpong --fast": "--fast",
    "pingpong --sizes 8,,16": "--sizes: '' is not a size",
    "pingpong --sizes -8": "--sizes: '-8' is not a size",
    "pingpong --sizes 1.5M": "--sizes: '1.5M' is not a size",
    "pingpong --sizes 2G": "--sizes: 2G is too large",
    "pingpong --sizes 99999999999999999999999": "is too large",
    "pingpong --sizes " + ",".join(["8"] * 65): "more than 64 sizes",
    "pingpong --sizes 64:8": "--sizes: '64:8' is not a rising range",
    "pingpong --sizes 0:8": "--sizes: '0:8' is not a rising range",
    "pingpong --sizes 8:": "--sizes: '' is not a size",
    "pingpong --offsets 8": "--offsets goes with sweep",
    "pingpong --seconds 8": "--seconds goes with sweep",
    "sweep --offsets 256": "--offsets: '256' is not a number from 0 to 255",
    "sweep --offsets 1,2,3,4,5,6,7,8,9": "more than 8 offsets",
    "sweep --seconds 0": "--seconds: '0' is not",
    "sweep growth": "sweep does not take matching",
    "threads --items 8": "--items goes with matching",
    "growth --items 0": "--items: '0' is not",
    "growth --show min": "growth has only medians",
    "growth --memory gpu-host": "growth needs --memory host or gpu",
    "pingpong --rewrite": "--rewrite goes with sweep and --memory host",
    "sweep --rewrite --memory gpu": "--rewrite goes with sweep and --memory host",
    "sweep all": "sweep does not go with all",
    "sweep cg": "sweep does not take cg",
    "sweep --show p99": "a sweep has no p99",
    "pingpong --modes mpi,ucx": "--modes: 'ucx' is not",
    "pingpong --memory disk": "--memory: 'disk' is not",
    "pingpong --gpu-memory pool,managed": "--gpu-memory: 'managed' is not",
    "pingpong --gpu-memory pool --memory host": "--gpu-memory does not go with --memory host",
    "pingpong --batches 4": "--batches: '4' is not a number from 5",
    "pingpong --batches 9x": "--batches: '9x' is not",
    "pingpong --thread-level many": "--thread-level: 'many' is not",
    "cg --rows 999": "--rows: '999' is not a number from 1000",
    "step --rows 1000": "--rows goes with cg",
    "bandwidth --kernel": "--kernel goes with pingpong",
    "pingpong --kernel --memory host": "pingpong-kernel needs --memory gpu",
    "step --memory host-gpu": "step needs --memory host or gpu",
    "collectives --memory gpu-host": "collectives needs --memory host or gpu",
    "handover --memory gpu": "handover needs --memory host-gpu",
    "overlap --memory host-gpu": "overlap needs --memory host or gpu-host or gpu",
    "overlap --show min": "--show: overlap has only medians",
    "pingpong --pair 1": "--pair: '1' is not two different ranks",
    "pingpong --pair 1,1": "--pair: '1,1' is not",
    "pingpong --pair 0,1,2": "--pair: '0,1,2' is not",
    "step --pair 0,1": "--pair goes with a benchmark between two ranks",
    "step --show mean": "--show: 'mean' is not",
}


class Usage(BenchCase):
    def test_mistakes_are_named(self):
        for line, text in MISTAKES.items():
            with self.subTest(line):
                self.assert_fails(run(BENCH, *line.split()), 2, text)

    def test_help_and_version_need_no_launcher(self):
        for option, pattern in ("--help", "--sizes=LIST"), ("--version", r"^weir-bench \d+\.\d+"):
            job = run(BENCH, option)
            self.assertEqual(job.returncode, 0)
            self.assertRegex(job.stdout, pattern)

    def test_one_rank_is_too_few(self):
        self.assert_fails(launch("pingpong", ranks=1), 2, "needs two ranks")

    def test_mistakes_that_depend_on_the_job(self):
        for line, text in [
            ("pingpong --pair 0,2", "--pair 0,2: the job has ranks 0 to 1"),
            ("face --sizes 64K", "--sizes: face cannot use 65536: a face is N x N doubles"),
            ("overlap --sizes 6", "--sizes: overlap cannot use 6: a sum of floats"),
            ("cg --rows 3000", "--sizes: cg cannot use 27648: a halo is a multiple of 16 bytes"),
            ("particles --sizes 24K", "particles cannot use 24576: a capacity is 24 bytes"),
            ("dot --sizes 12", "dot cannot use 12: a vector of doubles"),
            ("alltoallv --sizes 1G", "must stay below 2G"),
        ]:
            with self.subTest(line):
                self.assert_fails(launch(*line.split()), 2, text)

    def test_gpu_memory_needs_a_gpu(self):
        for option in "--memory=gpu", "--gpu-memory=pool":
            self.assert_fails(launch("pingpong", option, CUDA_VISIBLE_DEVICES=""), 1, "has no GPU")

    def test_overlap_asks_no_gpu_of_a_peer_with_host_memory(self):
        job = launch("overlap", "--memory", "gpu-host", "--pair", "1,0", CUDA_VISIBLE_DEVICES="")
        self.assert_fails(job, 1, "rank 1 has no GPU")


unittest.main()
