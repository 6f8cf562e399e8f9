"""Each protocol by which an array is read, and what is refused."""

import array
import ctypes

import numpy as np
from python_case import IS_GPU, LIBRARY, RANK, Case, arrays, only_if

import weir


def only(protocol, wrapped):
    """An object of a library that Weir does not know, with one protocol."""
    names = (protocol, "__dlpack_device__") if protocol == "__dlpack__" else (protocol,)
    members = {name: property(lambda _, name=name: getattr(wrapped, name)) for name in names}
    return type("Foreign", (), members)()


class OldDLPack:
    def __init__(self, wrapped):
        self.__dlpack__ = lambda stream=None: wrapped.__dlpack__()
        self.__dlpack_device__ = wrapped.__dlpack_device__


class ArrayCase(Case):
    def copy(self, sent, got):
        request = self.comm.isend(sent, RANK)
        self.comm.recv(got, RANK)
        request.wait()

    def assert_reads(self, wrap, make=arrays.make):
        """With an offset, a type and strides."""
        values = np.arange(12, dtype=np.float32).reshape(3, 4)
        whole = make(values + RANK)
        self.comm.allreduce(wrap(whole[1]), op="min")
        self.comm.plan(
            [weir.Send(wrap(whole[1, ::2]), RANK), weir.Recv(wrap(whole[::2, 0]), RANK)]
        ).run()
        expected = values + [[RANK], [0], [RANK]]  # noqa: RUF005
        expected[::2, 0] = 4, 6
        self.assert_holds(whole, expected)


class AnyArrays(ArrayCase):
    def test_not_contiguous(self):
        square = arrays.make(np.zeros((2, 2)))
        for view in square[:, 0], arrays.transpose(square, (1, 0)):
            self.assertRaisesRegex(ValueError, "buf is not contiguous", self.comm.send, view, RANK)
        self.copy(square[:1, :1], square[1:, 1])

    @only_if(IS_GPU)
    def test_cuda_array_interface(self):
        self.assert_reads(lambda wrapped: only("__cuda_array_interface__", wrapped))

    @only_if(LIBRARY in ("numpy", "sim_cupy"))
    def test_records(self):
        values = np.array([(1, 2.5)], [("Oh", "i4"), ("x", "f8")])
        got = arrays.make(np.zeros_like(values))
        self.copy(arrays.make(values), got)
        self.assert_holds(got, values)

    @only_if(LIBRARY.startswith("torch"))
    def test_tensors_that_are_more_than_their_memory(self):
        with self.assertRaisesRegex(BufferError, "gradient"):
            self.comm.send(arrays.make([1.0]).requires_grad_(), RANK)
        self.assertRaisesRegex(BufferError, "signs", self.comm.send, arrays.make([1j]).conj(), RANK)


@only_if(LIBRARY == "numpy")
class HostArrays(ArrayCase):
    def test_each_protocol(self):
        self.assert_reads(memoryview)
        self.assert_reads(OldDLPack)
        for protocol in "__dlpack__", "__array_interface__":
            self.assert_reads(lambda wrapped, protocol=protocol: only(protocol, wrapped))

    def test_other_buffers(self):
        for sent in b"abcdefgh", array.array("i", [1, 2]), ctypes.c_double(3), np.float64(4):
            got = bytearray(8)
            self.copy(sent, got)
            self.assertEqual(got, bytes(memoryview(sent)))

    def test_dates_and_text(self):
        for values in np.array(["2001-02-03", "2004"], "M8[D]"), np.array(["abc", "d"]):
            for wrap in np.asarray, lambda wrapped: only("__array_interface__", wrapped):
                got = np.zeros_like(values)
                self.copy(wrap(values), wrap(got))
                self.assert_holds(got, values)

    def test_read_only(self):
        frozen = np.zeros(2)
        frozen.flags.writeable = False
        for buf in b"x", frozen, only("__array_interface__", frozen), only("__dlpack__", frozen):
            for call in self.comm.recv, self.comm.irecv:
                self.assertRaisesRegex(ValueError, "buf is read-only", call, buf, RANK)

    def test_no_arrays(self):
        objects, records = np.array([{}]), np.zeros(1, [("a", "M8[s]"), ("b", "O")])
        for buf, text in (
            ([1.0], "buf is of type list, not an array"),
            ("text", "buf is of type str"),
            (objects, "Python objects"),
            (records, "Python objects"),
            (np.zeros(1, "i4,O"), "Python objects"),
            (only("__array_interface__", objects), "Python objects"),
            (np.array(["a"], np.dtypes.StringDType()), "Python objects"),
            (np.ma.masked_array([1], [True]), "mask"),
        ):
            self.assertRaisesRegex(TypeError, text, self.comm.send, buf, RANK)
