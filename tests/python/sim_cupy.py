"""As much of CuPy as Weir and its tests use, on the simulated GPU.

The CPU faults on an array's address, and a kernel on one that has been freed. Streams run late.
"""

import ctypes
import itertools
import threading
import types
import weakref

import numpy as np

sim = ctypes.CDLL("libcuda.so.1")
sim.sim_translate.restype = sim.sim_end_capture.restype = ctypes.c_void_p
capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
DEVICE_MEMORY, DL_CUDA = 2, 2


class Tensor(ctypes.Structure):
    _fields_ = ("data", ctypes.c_uint64), ("device", ctypes.c_int32 * 2)


class ndarray:
    def __init__(self, contents, shift):
        self.contents, self.shift = contents, shift

    def __getitem__(self, index):
        return ndarray(self.contents[index], self.shift)

    def transpose(self, *axes):
        return ndarray(self.contents.transpose(*axes), self.shift)

    def __dlpack__(self, *, stream=None):
        assert stream == -1, "any other value would order streams, which a capture forbids"
        capsule = self.contents.__dlpack__()
        tensor = Tensor.from_address(capsule_pointer(capsule, b"dltensor"))
        tensor.data += self.shift
        tensor.device[:] = DL_CUDA, 0
        return capsule

    @property
    def __cuda_array_interface__(self):
        interface = self.contents.__array_interface__
        data = interface["data"][0] + self.shift, False
        return interface | {"data": data, "stream": get_current_stream().ptr or 1}

    def get(self):
        assert sim.sim_synchronize() == 0
        return self.contents.copy()

    def tolist(self):
        return self.get().tolist()

    def set(self, values):
        assert sim.sim_synchronize() == 0
        self.contents[...] = values


def asarray(values):
    size, address = max(values.nbytes, 1), ctypes.c_uint64()
    assert not sim.sim_allocate(0, ctypes.c_size_t(size), DEVICE_MEMORY, 1, ctypes.byref(address))
    memory = (ctypes.c_char * size).from_address(sim.sim_translate(address))
    weakref.finalize(memory, sim.sim_free, address).atexit = False
    contents = np.ndarray(values.shape, values.dtype, memory)
    contents[...] = values
    return ndarray(contents, address.value - ctypes.addressof(memory))


class Graph:
    def __init__(self):
        self.handle = ctypes.c_void_p(sim.sim_end_capture())
        weakref.finalize(self, sim.sim_destroy_graph, self.handle).atexit = False

    def launch(self):
        assert sim.sim_replay(self.handle) == 0


class Stream:
    handles = itertools.count(16, 16)

    def __init__(self, null=False, non_blocking=False):
        self.ptr = 0 if null else next(self.handles)

    def __enter__(self):
        current.streams.append(self)
        return self

    def __exit__(self, *exception):
        current.streams.pop()

    def begin_capture(self):
        assert sim.sim_begin_capture() == 0

    def end_capture(self):
        return Graph()

    def synchronize(self):
        assert sim.sim_synchronize() == 0


class Current(threading.local):
    def __init__(self):
        self.streams = [Stream(null=True)]


def get_current_stream(device_id=-1):
    return current.streams[-1]


current = Current()
cuda = types.SimpleNamespace(Stream=Stream, get_current_stream=get_current_stream)
