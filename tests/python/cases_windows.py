import numpy as np
from python_case import LEFT, RANK, RIGHT, Case, arrays

import weir
from weir import Add, Get, Put, Signal, Wait


class Windows(Case):
    def test_put_get_and_signal(self):
        memory, got = arrays.make([0, 0, 0, 10 + RANK]), arrays.make([0])
        with self.comm.window(memory) as window:
            window.put(arrays.make([RANK + 1]), RIGHT, 8)
            window.put_signal(arrays.make([RANK + 2]), RIGHT, 16, signal_offset=0, value=6)
            window.get(got, RIGHT, 24)
            window.wait_value(0, 5)
            window.wait_value(0, 6, "eq")
            window.wait_value(0, 10, "and")
            window.wait_value(0, 2**64 - 2, "nor")
            self.assert_holds(memory, [6, LEFT + 1, LEFT + 2, 10 + RANK])
            self.assert_holds(got, [10 + RIGHT])

    def test_batch(self):
        memory, got = arrays.make(np.zeros(4, np.int32)), arrays.make(np.zeros(1, np.int32))
        sent = arrays.make(np.full(1, RANK + 1, np.int32))
        with self.comm.window(memory) as window:
            window.batch([Put(sent, RIGHT, 8), Signal(RIGHT, 4, 7, 4), Get(got, RIGHT, 8)])
            window.batch([Wait(4, 7, "eq", 4)])
            self.assert_holds(memory, [0, 7, LEFT + 1, 0])
            self.assert_holds(got, [RANK + 1])

    def test_adds(self):
        memory = arrays.make([0, 100])
        with self.comm.window(memory) as window:
            window.atomic_add(-3, LEFT, 8)
            window.batch([Add(RIGHT, 8, -4), Add(RIGHT, 0, 2), Add(LEFT, 0, 5)])
            window.wait_value(0, 7, "eq")
            self.assert_holds(memory, [7, 93])

    def test_refusals(self):
        memory = arrays.make([0])
        window = self.comm.window(memory)
        self.assertRaises(weir.ArgumentError, window.put, memory, RIGHT, 8)
        self.assertRaisesRegex(ValueError, "compare is 'lt'", window.wait_value, 0, 0, "lt")
        self.assertRaisesRegex(ValueError, "offset of Signal", window.batch, [Signal(0, -8, 1)])
        self.assertRaisesRegex(TypeError, "not a Put", window.batch, [memory])
        self.assertRaisesRegex(ValueError, "read-only", window.get, b"x", 0)

    def test_shared_memory(self):
        memory = np.frombuffer(weir.shared_allocate(16), np.int64)
        self.assertEqual(memory.tolist(), [0, 0])
        with self.comm.window(memory) as window:
            window.put_signal(np.array([RANK]), RIGHT, 8, 0, 1)
            window.wait_value(0, 1)
        self.assertEqual(memory.tolist(), [1, LEFT])
