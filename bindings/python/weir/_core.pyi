from collections.abc import Callable, Iterable, Sequence
import enum
from typing import Annotated, overload

from typing_extensions import Self

import weir._accesses
import weir._arrays


version: str = ...

def describe_mpi() -> tuple[str, str, bool]:
    """
    The version and the file of Weir's MPI, and whether that has been started.
    """

class Resource:
    """What a `with` block destroys."""

    def destroy(self) -> None:
        """
        Waits for its work, and frees it. For plans and windows, the call is collective.
        """

    def __enter__(self) -> Self: ...

    def __exit__(self, type: object | None, value: object | None, traceback: object | None) -> None: ...

class StridedArray:
    """Where an array lies. Strides are in bytes."""

    def __init__(self, array: weir._arrays.ArrayLike | None, name: str, is_written: bool) -> None: ...

    @property
    def shape(self) -> list[int]: ...

    @property
    def strides(self) -> list[int]: ...

    @property
    def itemsize(self) -> int: ...

class Mode(enum.Enum):
    NOW = 0
    """In place of a stream: act at once."""

class HostStream(Resource):
    """A stream that a worker thread runs, with or without a GPU."""

    def __init__(self) -> None: ...

    def call(self, function: Callable[[], object]) -> None:
        """Runs function() in stream order. It must call neither Weir nor CUDA."""

    def synchronize(self) -> None:
        """The same as weir.synchronize(self)."""

def synchronize(stream: weir._arrays.StreamLike) -> None:
    """Waits for a stream, and raises the first error of its work."""

def finish(has_failed: bool) -> None:
    """Ends Weir's work before MPI_Finalize."""

class Child(Resource):
    """A plan, a window or a region."""

class Region(Child):
    """Registered memory. Destroying it deregisters that."""

class Comm(Resource):
    def __init__(self, fortran: int | None, name: str) -> None: ...

    @property
    def rank(self) -> int:
        """This process's rank."""

    @property
    def size(self) -> int:
        """The number of ranks."""

    def abort(self) -> None:
        """Ends every wait on this communicator, on all its ranks."""

    def synchronize(self) -> None:
        """
        Waits for the streams that have this communicator's work, and raises its errors.
        """

    def check(self) -> None:
        """
        Raises the first error of enqueued work since the last check, or the abort.
        """

    def register(self, array: weir._arrays.ArrayLike) -> Region:
        """Lets peers map the array, so that large transfers take a single copy."""

    def send(self, buf: weir._arrays.ArrayLike, peer: int, tag: int = ..., *, stream: weir._arrays.StreamLike | None = ...) -> None:
        """Sends an array."""

    def recv(self, buf: weir._arrays.ArrayLike, peer: int, tag: int = ..., *, stream: weir._arrays.StreamLike | None = ..., envelope: Envelope | None = ...) -> None:
        """Receives a message into an array."""

    def isend(self, buf: weir._arrays.ArrayLike, peer: int, tag: int = ..., *, stream: weir._arrays.StreamLike | None = ...) -> Request:
        """Begins a send, which holds up neither the host nor the stream."""

    def irecv(self, buf: weir._arrays.ArrayLike, peer: int, tag: int = ..., *, stream: weir._arrays.StreamLike | None = ..., envelope: Envelope | None = ...) -> Request:
        """Begins a receive, which holds up neither the host nor the stream."""

    def probe(self, peer: int, tag: int = ...) -> Envelope:
        """Waits for a message that a receive would take, and describes it."""

    def iprobe(self, peer: int, tag: int = ...) -> Envelope | None:
        """As probe, but gives None rather than wait."""

    def barrier(self, *, stream: weir._arrays.StreamLike | None = ...) -> None:
        """Waits until every rank has come to it."""

    def broadcast(self, buf: weir._arrays.ArrayLike, root: int = ..., *, stream: weir._arrays.StreamLike | None = ...) -> None:
        """Copies the root's array to every rank's."""

    def allgather(self, send: weir._arrays.ArrayLike, recv: weir._arrays.ArrayLike, *, stream: weir._arrays.StreamLike | None = ...) -> None:
        """Puts every rank's send into each recv, in the order of the ranks."""

    def gather(self, send: weir._arrays.ArrayLike, recv: weir._arrays.ArrayLike | None = ..., root: int = ..., *, stream: weir._arrays.StreamLike | None = ...) -> None:
        """Puts every rank's send into the root's recv."""

    def scatter(self, send: weir._arrays.ArrayLike | None, recv: weir._arrays.ArrayLike, root: int = ..., *, stream: weir._arrays.StreamLike | None = ...) -> None:
        """Gives each rank its block of the root's send."""

    def alltoall(self, send: weir._arrays.ArrayLike, recv: weir._arrays.ArrayLike | None = ..., *, stream: weir._arrays.StreamLike | None = ...) -> None:
        """
        Sends a block to each rank, and receives one from each. Without recv, in place.
        """

    def allgatherv(self, send: weir._arrays.ArrayLike, recv: weir._arrays.ArrayLike, counts: Sequence[int], offsets: Sequence[int] | None = ..., *, stream: weir._arrays.StreamLike | None = ...) -> None:
        """An allgather of uneven blocks, counted in elements."""

    def alltoallv(self, send: weir._arrays.ArrayLike, recv: weir._arrays.ArrayLike, send_counts: Sequence[int], recv_counts: Sequence[int], send_offsets: Sequence[int] | None = ..., recv_offsets: Sequence[int] | None = ..., *, stream: weir._arrays.StreamLike | None = ...) -> None:
        """An alltoall of uneven blocks, counted in elements."""

    def gatherv(self, send: weir._arrays.ArrayLike, recv: weir._arrays.ArrayLike | None = ..., counts: Sequence[int] | None = ..., offsets: Sequence[int] | None = ..., root: int = ..., *, stream: weir._arrays.StreamLike | None = ...) -> None:
        """
        A gather of uneven blocks. Only the root needs recv, counts and offsets.
        """

    def scatterv(self, send: weir._arrays.ArrayLike | None, recv: weir._arrays.ArrayLike, counts: Sequence[int] | None = ..., offsets: Sequence[int] | None = ..., root: int = ..., *, stream: weir._arrays.StreamLike | None = ...) -> None:
        """
        A scatter of uneven blocks. Only the root needs send, counts and offsets.
        """

    def reduce(self, send: weir._arrays.ArrayLike, recv: weir._arrays.ArrayLike | None = ..., op: weir._arrays.Op = ..., root: int = ..., *, stream: weir._arrays.StreamLike | None = ...) -> None:
        """
        Reduces the ranks' arrays into the root's recv. Without recv, in place.
        """

    def allreduce(self, send: weir._arrays.ArrayLike, recv: weir._arrays.ArrayLike | None = ..., op: weir._arrays.Op = ..., *, stream: weir._arrays.StreamLike | None = ...) -> None:
        """Reduces the ranks' arrays into every recv. Without recv, in place."""

    def scan(self, send: weir._arrays.ArrayLike, recv: weir._arrays.ArrayLike | None = ..., op: weir._arrays.Op = ..., *, stream: weir._arrays.StreamLike | None = ...) -> None:
        """
        Reduces the arrays of the ranks up to this one. Without recv, in place.
        """

    def exscan(self, send: weir._arrays.ArrayLike, recv: weir._arrays.ArrayLike | None = ..., op: weir._arrays.Op = ..., *, stream: weir._arrays.StreamLike | None = ...) -> None:
        """The same for the ranks before this one. Rank 0's recv stays as it is."""

    def reduce_scatter(self, send: weir._arrays.ArrayLike, recv: weir._arrays.ArrayLike, op: weir._arrays.Op = ..., *, stream: weir._arrays.StreamLike | None = ...) -> None:
        """
        Reduces the ranks' arrays, and gives each rank its block of the result.
        """

    @overload
    def dot(self, x: weir._arrays.ArrayLike, y: weir._arrays.ArrayLike | None = ...) -> float:
        """
        The exact dot product over all ranks, or without y the sum of x. It acts at once.
        """

    @overload
    def dot(self, x: weir._arrays.ArrayLike, y: weir._arrays.ArrayLike | None = ..., *, out: weir._arrays.ArrayLike, stream: weir._arrays.StreamLike | None = ...) -> None:
        """Stores it in an array of one float64, in stream order."""

    @overload
    def dots(self, xs: Sequence[weir._arrays.ArrayLike], ys: Sequence[weir._arrays.ArrayLike | None] | None = ...) -> list[float]:
        """Several dot products at once."""

    @overload
    def dots(self, xs: Sequence[weir._arrays.ArrayLike], ys: Sequence[weir._arrays.ArrayLike | None] | None = ..., *, out: weir._arrays.ArrayLike, stream: weir._arrays.StreamLike | None = ...) -> None:
        """Stores them in an array of float64, in stream order."""

    def _plan_transfers(self, arrays: Sequence[StridedArray], transfers: Sequence[tuple[int, bool, int, int, int, int, Sequence[int], Sequence[int], Sequence[int] | None, weir._arrays.ArrayLike | None, weir._arrays.ArrayLike | None]]) -> Plan: ...

    def _plan_halo(self, fields: Sequence[StridedArray], ranks: Sequence[int], periodic: Sequence[int], corners: bool, cells: Sequence[int], ghosts: Sequence[int], allocated: Sequence[int], element_bytes: int) -> Plan: ...

    def window(self, array: weir._arrays.ArrayLike) -> Window:
        """Opens an array to the other ranks. The call is collective."""

ANY_SOURCE: int = ...

ANY_TAG: int = ...

PROC_NULL: int = ...

class Envelope:
    """Describes a message, once its receive is complete."""

    def __init__(self) -> None: ...

    @property
    def source(self) -> int: ...

    @property
    def tag(self) -> int: ...

    @property
    def nbytes(self) -> int:
        """The bytes that were stored. For a probe, those of the message."""

class Request:
    """A send or a receive that has yet to be awaited."""

    def wait(self, *, stream: weir._arrays.StreamLike | None = ...) -> None:
        """The same as weir.wait([self])."""

    def test(self) -> bool:
        """The same as weir.test([self])."""

def wait(requests: Sequence[Request], *, stream: weir._arrays.StreamLike | None = ...) -> None:
    """Awaits the requests, by default each on its own stream."""

def test(requests: Sequence[Request]) -> bool:
    """Whether all the requests are complete. If so, they need no wait."""

MOST_DIMENSIONS: int = ...

class Plan(Child):
    """An exchange that is matched once, and run often."""

    def start(self, *, stream: weir._arrays.StreamLike | None = ...) -> None:
        """Reads all that is sent."""

    def wait(self, *, stream: weir._arrays.StreamLike | None = ...) -> None:
        """Writes all that is received."""

    def run(self, *, stream: weir._arrays.StreamLike | None = ...) -> None:
        """A start and its wait at once."""

    def bind(self, *arrays: weir._arrays.ArrayLike) -> None:
        """
        Points later calls at other arrays of the same layout: one for each field or message.
        """

    def reverse(self, op: weir._arrays.Op = ...) -> Plan:
        """
        A plan that combines what this one receives into what it sends. The call is collective.
        """

    def set_name(self, name: str) -> None:
        """Names the plan in this rank's stall reports and NVTX ranges."""

class Window(Child):
    """An array that other ranks reach. Offsets are in bytes."""

    def put(self, buf: weir._arrays.ArrayLike, peer: int, offset: int = ..., *, stream: weir._arrays.StreamLike | None = ...) -> None:
        """Copies an array into the peer's window."""

    def get(self, buf: weir._arrays.ArrayLike, peer: int, offset: int = ..., *, stream: weir._arrays.StreamLike | None = ...) -> None:
        """Fills an array from the peer's window."""

    def put_signal(self, buf: weir._arrays.ArrayLike, peer: int, offset: int, signal_offset: int, value: int, *, stream: weir._arrays.StreamLike | None = ...) -> None:
        """A put, which then sets a 64-bit word of the peer's window."""

    def wait_value(self, offset: int, value: int, compare: weir._accesses.Compare = ..., *, stream: weir._arrays.StreamLike | None = ...) -> None:
        """
        Waits until a 64-bit word of this rank's window satisfies the comparison.
        """

    def atomic_add(self, amount: int, peer: int, offset: int = ..., *, stream: weir._arrays.StreamLike | None = ...) -> None:
        """
        Adds to a 64-bit word of the peer's window. Any ranks may do so at once.
        """

    def batch(self, accesses: Iterable[weir._accesses.Access], *, stream: weir._arrays.StreamLike | None = ...) -> None:
        """Makes the accesses in order, in as few kernels as it can."""

def shared_allocate(nbytes: int, *, stream: weir._arrays.StreamLike | None = ...) -> Annotated[memoryview, dict(dtype='uint8')]:
    """Zeroed memory that the CPU and the stream's GPU both address."""
