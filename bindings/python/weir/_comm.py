"""Communicators, and Weir's life beside mpi4py's."""

import atexit
import contextlib
import functools
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from . import _core
from ._arrays import ArrayLike
from ._errors import UnsupportedError
from ._plans import Halo, Recv, Send, read_message

# Importing it starts the MPI, which is for the program to do.
if TYPE_CHECKING:
    from mpi4py import MPI


@atexit.register
def finish_at_exit() -> None:
    """If an exception ends this rank, the others must not wait for it."""
    _core.finish(has_failed=hasattr(sys, "last_value") and not hasattr(sys, "ps1"))


def first_line(version: str) -> str:
    return " ".join(version.splitlines()[0].split(",")[0].strip("\0").split())


def require_same_mpi() -> None:
    from mpi4py import MPI

    version, path, is_started = _core.describe_mpi()
    ours, theirs = first_line(version), first_line(MPI.Get_library_version())
    if ours != theirs or is_started != MPI.Is_initialized():
        raise UnsupportedError(
            f"this Weir was built for {ours} ({path}), but mpi4py uses another MPI, {theirs}: "
            "build both with the same mpicc"
        )


@functools.cache
def finish_before_finalize() -> None:
    """MPI's own callbacks in MPI_Finalize come too late to stop a thread that calls MPICH."""
    from mpi4py import MPI

    finalize = MPI.Finalize

    @functools.wraps(finalize)
    def finish_and_finalize() -> None:
        _core.finish(has_failed=False)
        finalize()

    MPI.Finalize = finish_and_finalize


class Comm(_core.Comm):
    """A communicator with the ranks of an mpi4py one. Making it is collective.

    `name` is shown in errors and in the log.
    """

    def __init__(self, mpi: "MPI.Comm", name: str = "") -> None:
        from mpi4py import MPI

        if not isinstance(mpi, MPI.Comm):
            raise TypeError(f"mpi is {mpi!r}, not an mpi4py communicator")
        require_same_mpi()
        is_running = MPI.Is_initialized() and not MPI.Is_finalized()
        super().__init__(mpi.py2f() if is_running else None, name)
        self._topology = mpi.Get_topo() if isinstance(mpi, MPI.Cartcomm) else None
        finish_before_finalize()

    @contextlib.contextmanager
    def _collectively(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            self.abort()
            raise

    def plan(self, messages: Iterable[Send | Recv]) -> _core.Plan:
        """Matches sends and receives once, to run them often. The call is collective."""
        with self._collectively():
            read = [read_message(message, place) for place, message in enumerate(messages)]
        return self._plan_transfers([array for array, _ in read], [each for _, each in read])

    def halo(
        self,
        *fields: ArrayLike,
        ghosts: int | Sequence[int] = 1,
        ranks: Sequence[int] | None = None,
        periodic: bool | Sequence[bool] | None = None,
        corners: bool = False,
    ) -> _core.Plan:
        """A plan that fills the outer `ghosts` layers of the fields. The call is collective.

        `ranks` has the ranks along each axis, and `periodic` says which axes wrap. On a Cartesian
        communicator, both are by default its own. `corners` fills edges and corners too.
        """
        with self._collectively():
            if ranks is None:
                if self._topology is None:
                    raise TypeError("a halo needs ranks=, unless the communicator is Cartesian")
                ranks = self._topology[0]
            if periodic is None:
                periodic = [bool(wraps) for wraps in self._topology[1]] if self._topology else False
            halo = Halo(fields, ghosts, ranks, periodic, self.size)
            layout = halo.padded_layout()
            transfers = [] if layout else list(halo.transfers(self.rank, corners))
        if not layout:
            return self._plan_transfers(halo.fields, transfers)
        cells = halo.cells(halo.fields[0])
        return self._plan_halo(
            halo.fields, halo.ranks, halo.periodic, bool(corners), cells, halo.ghosts, *layout
        )
