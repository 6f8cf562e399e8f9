"""Weir moves NumPy, CuPy and PyTorch arrays between the ranks of a GPU program, in stream order."""

from typing import Final

from . import _core
from ._accesses import Access, Add, Compare, Get, Put, Signal, Wait
from ._arrays import ArrayLike, Op, StreamLike
from ._comm import Comm
from ._core import (
    ANY_SOURCE,
    ANY_TAG,
    PROC_NULL,
    Envelope,
    HostStream,
    Plan,
    Region,
    Request,
    Window,
    shared_allocate,
    synchronize,
    test,
    wait,
)
from ._errors import (
    AbortedError,
    ArgumentError,
    CudaError,
    Error,
    LimitError,
    MpiError,
    NoMemoryError,
    SettingError,
    StateError,
    SystemCallError,
    TimedOutError,
    TruncatedError,
    UnsupportedError,
)
from ._plans import Recv, Send

NOW: Final = _core.Mode.NOW
__version__: Final = _core.version

__all__ = [
    "ANY_SOURCE",
    "ANY_TAG",
    "NOW",
    "PROC_NULL",
    "AbortedError",
    "Access",
    "Add",
    "ArgumentError",
    "ArrayLike",
    "Comm",
    "Compare",
    "CudaError",
    "Envelope",
    "Error",
    "Get",
    "HostStream",
    "LimitError",
    "MpiError",
    "NoMemoryError",
    "Op",
    "Plan",
    "Put",
    "Recv",
    "Region",
    "Request",
    "Send",
    "SettingError",
    "Signal",
    "StateError",
    "StreamLike",
    "SystemCallError",
    "TimedOutError",
    "TruncatedError",
    "UnsupportedError",
    "Wait",
    "Window",
    "shared_allocate",
    "synchronize",
    "test",
    "wait",
]
