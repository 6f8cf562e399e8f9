"""The entries of Window.batch. Offsets are in bytes, and `_kind` is the weir_access_kind_t."""

from dataclasses import dataclass
from typing import ClassVar, Literal, TypeAlias

from ._arrays import ArrayLike

Compare: TypeAlias = Literal["geq", "eq", "and", "nor"]


@dataclass(frozen=True)
class Put:
    """Copies an array into the peer's window."""

    _kind: ClassVar[int] = 1
    buf: ArrayLike
    peer: int
    offset: int = 0


@dataclass(frozen=True)
class Get:
    """Fills an array from the peer's window."""

    _kind: ClassVar[int] = 2
    buf: ArrayLike
    peer: int
    offset: int = 0


@dataclass(frozen=True)
class Signal:
    """Sets a word of the peer's window."""

    _kind: ClassVar[int] = 3
    peer: int
    offset: int
    value: int
    nbytes: Literal[4, 8] = 8


@dataclass(frozen=True)
class Wait:
    """Waits until a word of this rank's window satisfies the comparison."""

    _kind: ClassVar[int] = 4
    offset: int
    value: int
    compare: Compare = "geq"
    nbytes: Literal[4, 8] = 8


@dataclass(frozen=True)
class Add:
    """Adds atomically to a 64-bit word of the peer's window."""

    _kind: ClassVar[int] = 5
    peer: int
    offset: int
    amount: int


Access: TypeAlias = Put | Get | Signal | Add | Wait
