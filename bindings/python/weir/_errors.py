"""An exception for each weir_status_t."""

from typing import ClassVar


class Error(Exception):
    """A call of the C library has failed. `status` is its weir_status_t."""

    status: ClassVar[int]


class ArgumentError(Error, ValueError):
    """The text names the argument."""

    status = 1


class TruncatedError(Error):
    """A message was longer than its receive."""

    status = 2


class AbortedError(Error):
    """Some rank aborted the communicator."""

    status = 3


class StateError(Error):
    """A valid call at the wrong time."""

    status = 4


class UnsupportedError(Error):
    """This build, machine or mode cannot do it."""

    status = 5


class LimitError(Error):
    """The text names the limit."""

    status = 6


class SettingError(Error):
    """A WEIR_* variable has a bad value."""

    status = 7


class NoMemoryError(Error, MemoryError):
    """Weir could not get memory."""

    status = 8


class SystemCallError(Error, OSError):
    """The operating system refused something."""

    status = 9


class MpiError(Error):
    """A call of the MPI failed."""

    status = 10


class CudaError(Error):
    """A call of CUDA failed."""

    status = 11


class TimedOutError(Error, TimeoutError):
    """A wait made no progress for WEIR_TIMEOUT seconds."""

    status = 12


BY_STATUS = {error.status: error for error in Error.__subclasses__()}
