import numpy as np
from python_case import LEFT, RANK, RIGHT, Case, arrays, eventually

import weir


class Messages(Case):
    def test_ring(self):
        for count in 0, 1, 300_000:
            got = arrays.make(np.zeros(count))
            request = self.comm.isend(arrays.make(np.arange(count) + 1.0 * RANK), RIGHT, tag=3)
            self.comm.recv(got, LEFT, tag=3)
            request.wait()
            self.assert_holds(got, np.arange(count) + LEFT)

    def test_wait_for_several(self):
        got = arrays.make(np.zeros((2, 3), np.int16))
        on_host, envelopes = np.zeros(1), [weir.Envelope(), weir.Envelope()]
        requests = [self.comm.irecv(got[i], LEFT, i, envelope=envelopes[i]) for i in (1, 0)]
        requests.append(self.comm.irecv(on_host, LEFT, 2))
        self.comm.send(np.array([7.0]), RIGHT, 2)
        for tag in 0, 1:
            self.comm.send(arrays.make(np.full(2 + tag, RANK + 1, np.int16)), RIGHT, tag)
        weir.wait(requests + requests)
        self.assertEqual(on_host, 7)
        self.assert_holds(got, (LEFT + 1) * np.array([[1, 1, 0], [1, 1, 1]]))
        self.comm.synchronize()
        seen = [(each.source, each.tag, each.nbytes) for each in envelopes]
        self.assertEqual(seen, [(LEFT, 0, 4), (LEFT, 1, 6)])
        self.assertTrue(weir.test(requests))

    def test_test(self):
        got = arrays.make([0])
        request = self.comm.irecv(got, RANK)
        self.assertFalse(request.test())
        self.comm.send(np.array([5]), RANK)
        eventually(request.test)
        self.assert_holds(got, [5])

    def test_probes_and_wildcards(self):
        self.assertIsNone(self.comm.iprobe(RANK, 9))
        request = self.comm.isend(arrays.make(np.ones(5, np.uint8)), RIGHT, 8)
        probed = self.comm.probe(weir.ANY_SOURCE, weir.ANY_TAG)
        self.assertEqual((probed.source, probed.tag, probed.nbytes), (LEFT, 8, 5))
        self.assertEqual(self.comm.iprobe(LEFT, 8).nbytes, 5)
        got, envelope = arrays.make(np.zeros(6, np.uint8)), weir.Envelope()
        self.comm.recv(got, weir.ANY_SOURCE, weir.ANY_TAG, envelope=envelope)
        request.wait()
        self.comm.synchronize()
        self.assertEqual((envelope.source, envelope.tag, envelope.nbytes), (LEFT, 8, 5))
        self.assert_holds(got, [1, 1, 1, 1, 1, 0])

    def test_proc_null(self):
        got = arrays.make([4])
        self.comm.send(got, weir.PROC_NULL)
        self.comm.recv(got, weir.PROC_NULL)
        self.assert_holds(got, [4])

    def test_truncation(self):
        request = self.comm.isend(arrays.make([1, 2]), RIGHT)
        got = arrays.make([0])
        with self.assertRaisesRegex(weir.TruncatedError, "sent 16 bytes .* communicator test"):
            self.comm.recv(got, LEFT)
            self.comm.synchronize()
        request.wait()
        self.assert_holds(got, [1])

    def test_bad_arguments(self):
        buf = arrays.make([0])
        with self.assertRaisesRegex(weir.ArgumentError, "peer is 99") as raised:
            self.comm.send(buf, 99)
        self.assertIsInstance(raised.exception, ValueError)
        self.assertRaisesRegex(TypeError, "stream is 'x'", self.comm.send, buf, 0, stream="x")
        self.assertRaises(TypeError, weir.wait, [None])
        self.comm.check()

    def test_registered(self):
        sent, got = arrays.make(np.full(1 << 18, RANK)), arrays.make(np.zeros(1 << 18, int))
        with self.comm.register(sent):
            request = self.comm.isend(sent, RIGHT)
            self.comm.recv(got, LEFT)
            request.wait()
            self.assert_holds(got, LEFT)
        self.comm.barrier()
