"""How long arrays and objects live, and waits beside threads and signals."""

import os
import signal
import threading
import time
import weakref

import numpy as np
from mpi4py import MPI
from python_case import IS_GPU, LEFT, LIBRARY, RANK, RIGHT, SIZE, Case, arrays, eventually, only_if

import weir

# A shell starts a job in the background with SIGINT ignored.
signal.signal(signal.SIGINT, signal.default_int_handler)


def watched(values, alive):
    array = arrays.make(values)
    alive.append(weakref.ref(array))
    return array


def count(alive):
    return sum(each() is not None for each in alive)


class Lifetimes(Case):
    def setUp(self):
        super().setUp()
        self.stream = None if IS_GPU else weir.HostStream()

    def test_a_stream_keeps_an_array(self):
        alive, got = [], np.zeros(3, int)
        sent = watched([1, 2, 3], alive)  # PyTorch waits for the stream when it makes one
        self.comm.recv(arrays.make([0]), RANK, 1, stream=self.stream)
        self.comm.send(sent, RANK, 2, stream=self.stream)
        del sent
        self.assertEqual(count(alive), 1)
        self.comm.send(np.array([0]), RANK, 1)
        self.comm.recv(got, RANK, 2)
        self.comm.synchronize()
        self.assertEqual((count(alive), got.tolist()), (0, [1, 2, 3]))

    def test_a_stream_keeps_what_a_plan_was_bound_to(self):
        alive, got, other = [], arrays.make([0]), arrays.make([8])
        plan = self.comm.plan([weir.Send(watched([7], alive), RANK), weir.Recv(got, RANK)])
        self.comm.recv(arrays.make([0]), RANK, stream=self.stream)
        plan.run(stream=self.stream)
        plan.bind(other, got)
        self.assertEqual(count(alive), 1)
        self.comm.send(np.array([0]), RANK)
        self.comm.synchronize()
        self.assertEqual(count(alive), 0)
        self.assert_holds(got, [7])

    def test_a_stream_lets_go_without_a_synchronisation(self):
        alive, small = [], arrays.make([0])
        for _ in range(3000):
            view = small[:]
            alive.append(weakref.ref(view))
            self.comm.send(view, weir.PROC_NULL, stream=self.stream)
        self.assertLess(count(alive), 2500)
        alive = []
        self.comm.send(watched(np.zeros(64 << 20, "u1"), alive), weir.PROC_NULL, stream=self.stream)
        eventually(
            lambda: not count(alive),
            lambda: self.comm.send(small, weir.PROC_NULL, stream=self.stream),
        )

    @only_if(LIBRARY == "numpy")
    def test_the_host_cannot_run_far_ahead(self):
        alive, gate, most = [], threading.Event(), 0
        self.stream.call(gate.wait)
        threading.Timer(0.1, gate.set).start()
        for _ in range(30):
            untouched = np.empty(64 << 20, "u1")
            alive.append(weakref.ref(untouched))
            self.comm.send(untouched, weir.PROC_NULL, stream=self.stream)
            most = max(most, count(alive))
        self.assertLessEqual(most, 10)

    def test_dropped_requests(self):
        alive, got = [], np.zeros(1 << 14, int)
        for step in range(100):
            self.comm.isend(watched(np.full(got.size, step), alive), RIGHT)
            self.comm.recv(got, LEFT)
            self.assertEqual(set(got), {step})
        self.assertLess(count(alive), 60)

    def test_destroying_completes_and_releases_all(self):
        alive = []
        self.comm.isend(watched([1], alive), RIGHT)
        self.comm.recv(watched([0], alive), LEFT, stream=self.stream)
        self.comm.register(watched([0], alive))
        window = self.comm.window(watched([0], alive))
        self.comm.destroy()
        self.assertEqual(count(alive), 0)
        self.assertRaisesRegex(weir.StateError, "window has been destroyed", window.put, b"", 0)
        self.assertRaisesRegex(weir.StateError, "communicator has been", self.comm.barrier)

    def test_a_request_that_is_not_awaited(self):
        request = self.comm.irecv(bytearray(1), RANK)
        self.assertRaisesRegex(weir.StateError, "not been awaited", self.comm.destroy)
        MPI.COMM_WORLD.Barrier()
        self.comm.abort()
        self.comm.destroy()
        request.wait()

    def test_a_plan_goes_once_every_rank_has_dropped_it(self):
        alive = []
        halo = self.comm.halo(watched([0, 1, 0], alive), ranks=[SIZE])
        if RANK:
            del halo
        self.comm.window(watched([0], alive))
        self.assertEqual(count(alive), 2)
        halo = None
        self.comm.plan([])
        self.assertEqual(count(alive), 0)

    @only_if(LIBRARY == "numpy")
    def test_dropped_streams_and_communicators_go(self):
        threads = len(os.listdir("/proc/self/task"))
        for _ in range(100):
            weir.HostStream()
        self.assertLess(len(os.listdir("/proc/self/task")), threads + 50)
        dropped = weakref.ref(weir.Comm(MPI.COMM_SELF))
        dropped().barrier(stream=self.stream)
        eventually(lambda: not dropped(), lambda: weir.Comm(MPI.COMM_SELF).destroy())

    def test_an_exception_in_a_with_block_releases_the_others(self):
        with (
            self.assertRaises(weir.AbortedError if RANK else ZeroDivisionError),
            self.comm.plan([]),
        ):
            MPI.COMM_WORLD.Barrier()
            self.comm.recv(bytearray(1), 0 * (1 // RANK))

    def test_a_wait_releases_the_gil_and_holds_the_communicator(self):
        got = bytearray(1)
        thread = threading.Thread(target=self.comm.recv, args=[got, RANK])
        request = self.comm.irecv(bytearray(1), RANK, 1)
        thread.start()
        text = ""
        while "another thread" not in text:
            with self.assertRaises(weir.StateError) as raised:
                self.comm.destroy()
            text = str(raised.exception)
        self.comm.send(b"x", RANK)
        self.comm.send(b"y", RANK, 1)
        request.wait()
        thread.join()
        self.assertEqual(got, b"x")


class Interrupts(Case):
    """Rank 0 gets SIGINT while it waits for ranks that never come."""

    def interrupt(self, wait):
        """On a slow machine the signal may come before the wait, which is then tried again."""
        MPI.COMM_WORLD.Barrier()
        while RANK == 0 and not self.is_aborted():
            with self.assertRaises(KeyboardInterrupt):
                threading.Timer(0.03, os.kill, [os.getpid(), signal.SIGINT]).start()
                wait()
        eventually(self.is_aborted)

    def is_aborted(self):
        try:
            self.comm.check()
        except weir.AbortedError:
            return True
        return False

    def test_receive(self):
        got = np.zeros(1)
        self.interrupt(lambda: self.comm.recv(got, 1))
        self.assertRaises(weir.AbortedError, self.comm.send, np.ones(1), 0)
        self.assertEqual(got, 0)

    def test_collective(self):
        buf = arrays.make([1])
        self.interrupt(lambda: (self.comm.allreduce(buf), self.comm.synchronize()))

    @only_if(LIBRARY == "numpy")
    def test_destroying_a_plan(self):
        self.interrupt(self.comm.plan([]).destroy)

    @only_if(LIBRARY == "numpy")
    def test_destroying_the_communicator(self):
        if RANK == 0:
            self.comm.recv(bytearray(1), 1, stream=weir.HostStream())
        self.interrupt(self.comm.destroy)

    @only_if(LIBRARY == "numpy")
    def test_the_programs_own_handler_may_go_on(self):
        seen, got = [], bytearray(1)
        before = signal.signal(signal.SIGINT, lambda *_: seen.append(1))
        self.addCleanup(signal.signal, signal.SIGINT, before)

        def interrupt_and_send():
            time.sleep(0.15)
            os.kill(os.getpid(), signal.SIGINT)
            time.sleep(0.3)
            self.comm.send(b"x", RANK)

        threading.Thread(target=interrupt_and_send).start()
        self.comm.recv(got, RANK)
        self.assertEqual((got, seen), (b"x", [1]))

    @only_if(LIBRARY == "numpy")
    def test_with_a_handler_that_was_set_later(self):
        def interrupt_until_aborted():
            while not self.is_aborted():
                os.kill(os.getpid(), signal.SIGINT)
                time.sleep(0.05)

        before = signal.signal(signal.SIGINT, lambda *_: None)
        self.addCleanup(signal.signal, signal.SIGINT, before)
        thread = threading.Thread(target=interrupt_until_aborted)
        thread.start()
        self.assertRaises(weir.AbortedError, self.comm.probe, RANK)
        thread.join()
