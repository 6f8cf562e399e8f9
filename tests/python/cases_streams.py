"""Which stream a call takes, and graphs."""

import contextlib
import threading
import weakref

import numpy as np
from python_case import IS_GPU, LEFT, LIBRARY, RANK, RIGHT, SIZE, Case, arrays, eventually, only_if

import weir


@only_if(not IS_GPU)
class HostStreams(Case):
    def test_order(self):
        buf, got, gate = arrays.make([0]), arrays.make([0]), threading.Event()
        with weir.HostStream() as stream:
            stream.call(gate.wait)
            stream.call(lambda: arrays.write(buf, [RANK + 1]))
            request = self.comm.isend(buf, RIGHT, stream=stream)
            self.comm.recv(got, LEFT, stream=stream)
            request.wait()
            self.comm.allreduce(buf, stream=stream)
            self.assert_holds(buf, [0])
            gate.set()
        self.assert_holds(got, [LEFT + 1])
        self.assert_holds(buf, [SIZE * (SIZE + 1) // 2])
        self.assertRaisesRegex(weir.StateError, "destroyed", self.comm.send, buf, 0, stream=stream)

    def test_errors_come_later(self):
        stream = weir.HostStream()
        stream.call(lambda: 1 / 0)
        self.assertRaises(ZeroDivisionError, stream.synchronize)
        stream.call(lambda: self.comm.send(b"", weir.PROC_NULL))
        self.assertRaisesRegex(weir.StateError, "must not call Weir", stream.synchronize)
        self.comm.send(b"ab", RANK)
        self.comm.recv(bytearray(1), RANK, stream=stream)
        self.assertRaises(weir.TruncatedError, weir.synchronize, stream)
        self.assertRaises(weir.TruncatedError, self.comm.check)
        self.comm.check()

    def test_collectives_on_two_streams_do_not_overlap(self):
        stream, gate, buf = weir.HostStream(), threading.Event(), arrays.make([1])
        stream.call(gate.wait)
        self.comm.allreduce(buf, stream=stream)
        threading.Timer(0.05, gate.set).start()
        self.comm.barrier(stream=weir.HostStream())
        self.assertTrue(gate.is_set())
        self.assert_holds(buf, [SIZE])


@only_if(IS_GPU)
class GpuStreams(Case):
    def setUp(self):
        super().setUp()
        self.stream = arrays.new_stream()
        stack = contextlib.ExitStack()
        stack.enter_context(arrays.on(self.stream))
        self.addCleanup(stack.close)

    def assert_on(self, request, stream, other):
        self.assertRaisesRegex(weir.ArgumentError, "another stream", request.wait, stream=other)
        request.wait(stream=stream)

    def test_current_or_given(self):
        buf, other = arrays.make([0]), arrays.new_stream()
        handle = other.cuda_stream if LIBRARY == "torch" else other.ptr
        protocol = type("Stream", (), {"__cuda_stream__": lambda _: (0, handle)})()
        self.assert_on(self.comm.isend(buf, weir.PROC_NULL), self.stream, other)
        with arrays.on(other):
            self.assert_on(self.comm.isend(buf, weir.PROC_NULL), other, self.stream)
        for given in other, handle, protocol:
            self.assert_on(self.comm.isend(buf, weir.PROC_NULL, stream=given), other, 0)
        weir.synchronize(other)

    def test_a_call_returns_before_its_peer_comes(self):
        got = arrays.make([0])
        self.comm.recv(got, RANK)
        self.comm.send(np.array([3]), RANK)
        self.assert_holds(got, [3])

    def test_acting_at_once_follows_the_current_stream(self):
        buf, on_host = arrays.make([0]), np.zeros(SIZE, int)
        self.comm.recv(buf, RANK)
        threading.Timer(0.05, self.comm.send, [np.array([RANK + 1]), RANK]).start()
        self.comm.allgather(buf, on_host)
        self.assertEqual(on_host.tolist(), list(range(1, SIZE + 1)))

    def test_graph(self):
        field, total = arrays.make([0, RANK, 0]), arrays.make([0])
        halo = self.comm.halo(field, ranks=[SIZE], periodic=True)

        def step():
            halo.run()
            self.comm.allreduce(field[:1], total)

        step()
        self.comm.synchronize()
        launch = arrays.capture(self.stream, step)
        for base in 10, 20:
            arrays.write(field, [0, base + RANK, 0])
            launch()
            self.assert_holds(field, [base + LEFT, base + RANK, base + RIGHT])
            self.assert_holds(total, [base * SIZE + sum(range(SIZE))])

    def test_a_graph_keeps_its_arrays_and_plans(self):
        ones, total, field = [arrays.make([1])], arrays.make([0]), arrays.make([0, RANK, 0])
        halos, kept = [self.comm.halo(field, ranks=[SIZE], periodic=True)], weakref.ref(ones[0])
        self.comm.allreduce(total)
        self.comm.synchronize()
        launch = arrays.capture(
            self.stream, lambda: (self.comm.allreduce(ones.pop(), total), halos.pop().run())
        )
        self.comm.plan([])
        weir.synchronize(self.stream)
        self.assertIsNotNone(kept())
        launch()
        self.assert_holds(total, [SIZE])
        self.assert_holds(field, [LEFT, RANK, RIGHT])
        del launch
        eventually(lambda: kept() is None, lambda: weir.synchronize(self.stream))

    def test_a_graph_keeps_what_a_plan_was_bound_to(self):
        got = arrays.make([0])
        plan = self.comm.plan([weir.Send(arrays.make([7]), RANK), weir.Recv(got, RANK)])
        launch = arrays.capture(self.stream, plan.run)
        plan.bind(arrays.make([8]), got)
        other = arrays.make([9])  # it would take the place of the first
        launch()
        self.assert_holds(got, [7])
        self.assert_holds(other, [9])

    def test_messages_are_replayed(self):
        out, got, envelope = arrays.make([0]), arrays.make([0, 0]), weir.Envelope()
        back = arrays.make([0])

        def step():
            request = self.comm.irecv(got, LEFT, 3, envelope=envelope)
            self.comm.send(out, RIGHT, 3)
            request.wait()
            request = self.comm.isend(got[:1], LEFT)
            self.comm.recv(back, RIGHT)
            weir.wait([request])

        launch = arrays.capture(self.stream, step)
        for base in 10, 20:
            arrays.write(out, [base + RANK])
            launch()
            self.assert_holds(got, [base + LEFT, 0])
            self.assert_holds(back, [base + RANK])
            self.assertEqual((envelope.source, envelope.tag), (LEFT, 3))

    def test_a_graph_keeps_what_it_sends(self):
        sent, got = [arrays.make([7])], arrays.make([0])
        kept = weakref.ref(sent[0])
        launch = arrays.capture(
            self.stream,
            lambda: weir.wait([self.comm.isend(sent.pop(), RANK), self.comm.irecv(got, RANK)]),
        )
        weir.synchronize(self.stream)
        self.assertIsNotNone(kept())
        launch()
        self.assert_holds(got, [7])
        del launch
        eventually(lambda: kept() is None, lambda: weir.synchronize(self.stream))

    def test_what_a_capture_refuses(self):
        buf = arrays.make([0])
        self.comm.allreduce(buf)
        self.comm.synchronize()

        def attempt():
            self.comm.allreduce(buf)
            with self.assertRaisesRegex(weir.UnsupportedError, "name its source"):
                self.comm.recv(buf, weir.ANY_SOURCE)
            self.comm.irecv(buf, RANK)  # dropped, which must not keep the communicator from closing
            self.assertRaisesRegex(weir.StateError, "captured", weir.synchronize, self.stream)

        arrays.capture(self.stream, attempt)
