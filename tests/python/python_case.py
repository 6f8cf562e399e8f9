"""What the tests that run on ranks share. $TEST_ARRAYS names the library of their arrays."""

import contextlib
import gc
import importlib
import os
import sys
import time
import traceback
import unittest

import numpy as np
from mpi4py import MPI

import weir

LIBRARY = os.environ.get("TEST_ARRAYS", "numpy")
IS_GPU = LIBRARY in ("sim_cupy", "cupy", "torch")
RANK, SIZE = MPI.COMM_WORLD.rank, MPI.COMM_WORLD.size
LEFT, RIGHT = (RANK - 1) % SIZE, (RANK + 1) % SIZE


class Numpy:
    def make(self, values):
        return np.array(values, order="C")

    def read(self, array):
        return array.copy()

    def transpose(self, array, axes):
        return array.transpose(*axes)

    def write(self, array, values):
        array[...] = values


class Cupy(Numpy):
    def __init__(self, cupy):
        self.make = lambda values: cupy.asarray(np.array(values, order="C"))
        self.new_stream = lambda: cupy.cuda.Stream(non_blocking=True)

    def read(self, array):
        return array.get()

    def write(self, array, values):
        array.set(np.array(values))

    def on(self, stream):
        return stream

    def capture(self, stream, function):
        """Returns a function that launches the graph, and owns it."""
        stream.begin_capture()
        try:
            function()
        finally:
            graph = stream.end_capture()
        return graph.launch


class Torch:
    def __init__(self, torch, device):
        self.torch, self.new_stream, self.on = torch, torch.cuda.Stream, torch.cuda.stream
        self.make = lambda values: torch.tensor(np.array(values, order="C"), device=device)

    def read(self, array):
        return array.cpu().numpy().copy()

    def write(self, array, values):
        array.copy_(self.make(values))

    def transpose(self, array, axes):
        return array.permute(*axes)

    def capture(self, stream, function):
        graph = self.torch.cuda.CUDAGraph()
        with self.torch.cuda.graph(graph, stream=stream):
            function()
        return graph.replay


def load_library():
    try:
        module = importlib.import_module(LIBRARY.removesuffix("_cpu"))
    except ModuleNotFoundError as error:
        print(f"skipped: {error}")
        sys.exit(77)
    if LIBRARY.startswith("torch"):
        return Torch(module, "cuda" if IS_GPU else "cpu")
    if IS_GPU:
        sys.modules["cupy"] = module
    return Cupy(module) if IS_GPU else Numpy()


arrays = load_library()


def only_if(condition):
    """Leaves a case that is not meant for this job undefined."""
    return lambda case: case if condition else None


def eventually(condition, act=lambda: None):
    """The job's deadline ends a wait that is in vain."""
    while not condition():
        act()
        gc.collect()
        time.sleep(0.002)


class Case(unittest.TestCase):
    def setUp(self):
        self.comm = weir.Comm(MPI.COMM_WORLD, "test")

    def tearDown(self):
        self.comm.destroy()

    def assert_holds(self, array, values):
        np.testing.assert_array_equal(arrays.read(array), values)

    @contextlib.contextmanager
    def aborting(self, error, text):
        """For a collective call that every rank gets wrong."""
        with weir.Comm(MPI.COMM_WORLD) as comm:
            with self.assertRaisesRegex(error, text):
                yield comm
            self.assertRaises(weir.AbortedError, comm.check)


class Result(unittest.TextTestResult):
    """The other ranks would wait for one that has failed."""

    def addError(self, test, error):
        print(f"rank {RANK}: {test}", *traceback.format_exception(*error), file=sys.stderr)
        MPI.COMM_WORLD.Abort(1)

    addFailure = addError


def main():
    unittest.main(testRunner=unittest.TextTestRunner(resultclass=Result, warnings="error"))
