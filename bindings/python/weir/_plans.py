"""Turns arrays, with their shapes and strides, into the transfers of a plan."""

import itertools
import math
import operator
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, SupportsIndex

from ._arrays import ArrayLike
from ._core import MOST_DIMENSIONS, StridedArray


@dataclass(frozen=True)
class Message:
    buf: ArrayLike
    peer: int
    tag: int = 0
    indices: Iterable[SupportsIndex] | None = None
    device_indices: ArrayLike | None = None
    device_count: ArrayLike | None = None


class Send(Message):
    """A send of a plan: an array with any strides, or its entries at `indices`.

    Each round reads `device_indices`, in place of `indices`, and `device_count`, the number of
    entries that travel.
    """


class Recv(Message):
    """A receive of a plan. It takes the same as a Send, and sets its `device_count`."""


class Transfer(NamedTuple):
    """A weir_transfer_t."""

    array: int  # its place among the plan's
    sends: bool
    peer: int
    tag: int
    offset: int
    element_bytes: int
    counts: list[int]
    strides: list[int]
    indices: list[int] | None = None
    device_indices: ArrayLike | None = None
    device_count: ArrayLike | None = None


def simplify(
    element_bytes: int, shape: Sequence[int], strides: Sequence[int]
) -> tuple[int, list[int], list[int]]:
    """The same bytes in the same order, on as few axes as possible."""
    if 0 in shape:
        return 0, [], []
    counts, steps = [element_bytes], [1]
    for count, stride in zip(reversed(shape), reversed(strides), strict=True):
        if count == 1 or stride == counts[0] * steps[0]:
            counts[0] *= count
        else:
            counts.insert(0, count)
            steps.insert(0, stride)
    return counts[-1], counts[:-1], steps[:-1]


def require_distinct(array: StridedArray, name: str) -> None:
    axes = sorted((abs(stride), n) for stride, n in zip(array.strides, array.shape, strict=True))
    span = array.itemsize
    for stride, count in axes if 0 not in array.shape else ():
        if count > 1 and stride < span:
            raise ValueError(
                f"{name} has elements that may share memory, but Weir would write them"
            )
        span += stride * (count - 1)


def part_of(
    array: StridedArray, first: Sequence[int], shape: Sequence[int]
) -> tuple[int, int, list[int], list[int]]:
    """A Transfer's offset, element_bytes, counts and strides, for a shape at the index `first`."""
    element_bytes, counts, strides = simplify(array.itemsize, shape, array.strides)
    if len(counts) > MOST_DIMENSIONS:
        raise ValueError(
            f"an array with strides {tuple(array.strides)} has gaps along {len(counts)} axes, "
            f"but a plan takes at most {MOST_DIMENSIONS}"
        )
    return sum(map(operator.mul, first, array.strides)), element_bytes, counts, strides


def read_indices(given: Iterable[SupportsIndex], entries: int, name: str) -> list[int]:
    indices = []
    # A GPU array of indices comes to the host in one copy.
    for index in given.tolist() if hasattr(given, "tolist") else given:
        if isinstance(index, bool):
            raise TypeError(f"{name} has a mask in place of indices")
        if not -entries <= operator.index(index) < entries:
            raise IndexError(f"{name} has index {index}, but its array has {entries} entries")
        indices.append(operator.index(index) % entries)
    return indices


def read_message(message: Send | Recv, place: int) -> tuple[StridedArray, Transfer]:
    name = f"messages[{place}]"
    if not isinstance(message, Send | Recv):
        raise TypeError(f"{name} is {message!r}, not a Send or a Recv")
    sends = isinstance(message, Send)
    head = place, sends, operator.index(message.peer), operator.index(message.tag)
    array = StridedArray(message.buf, name, not sends)
    if not sends:
        require_distinct(array, name)
    is_list = message.indices is not None or message.device_indices is not None
    if not is_list and message.device_count is None:
        return array, Transfer(*head, *part_of(array, (), array.shape))
    entry_bytes, gaps, _ = simplify(array.itemsize, array.shape[1:], array.strides[1:])
    entries, stride = array.shape[:1], array.strides[:1]
    if not entries or gaps:
        raise ValueError(f"{name} picks entries of a first axis, which must each be contiguous")
    if is_list and simplify(entry_bytes, entries, stride)[1]:
        raise ValueError(f"{name} has indices, so its array must be contiguous")
    if message.indices is not None and message.device_indices is not None:
        raise ValueError(f"{name} has both indices and device_indices")
    indices = None if message.indices is None else read_indices(message.indices, entries[0], name)
    varying = message.device_indices, message.device_count
    return array, Transfer(*head, 0, entry_bytes, entries, stride, indices, *varying)


def per_axis(value: int | Sequence[int], axes: int, name: str) -> list[int]:
    values = list(value) if isinstance(value, Iterable) else [value] * axes
    if len(values) != axes:
        raise ValueError(f"{name} has {len(values)} values, but the grid has {axes} axes")
    return [operator.index(each) for each in values]


class Halo:
    """This rank's block of a grid. The fields' first axes are the grid's, and the rest a cell's."""

    def __init__(
        self,
        fields: Sequence[ArrayLike],
        ghosts: int | Sequence[int],
        ranks: Sequence[int],
        periodic: bool | Sequence[bool],
        size: int,
    ) -> None:
        axes = len(ranks)
        self.ranks = per_axis(ranks, axes, "ranks")
        self.ghosts = per_axis(ghosts, axes, "ghosts")
        self.periodic = per_axis(
            [bool(each) for each in periodic] if isinstance(periodic, Iterable) else bool(periodic),
            axes,
            "periodic",
        )
        self.fields = [StridedArray(field, "a field", True) for field in fields]
        if not 1 <= axes <= MOST_DIMENSIONS or min(self.ranks) < 1 or math.prod(self.ranks) != size:
            raise ValueError(
                f"ranks is {tuple(self.ranks)}, not 1 to {MOST_DIMENSIONS} numbers whose product "
                f"is the communicator's size, {size}"
            )
        if not self.fields:
            raise ValueError("a halo needs a field")
        for field in self.fields:
            self.check(field)

    def check(self, field: StridedArray) -> None:
        require_distinct(field, "a field")
        if len(field.shape) < len(self.ranks):
            raise ValueError(
                f"a field has shape {tuple(field.shape)}, but the grid has {len(self.ranks)} axes"
            )
        for axis, (cells, ghosts) in enumerate(zip(self.cells(field), self.ghosts, strict=True)):
            has_neighbours = self.ranks[axis] > 1 or self.periodic[axis]
            if ghosts < 0 or cells < max(1, ghosts * has_neighbours):
                raise ValueError(
                    f"a field has length {field.shape[axis]} on axis {axis}, which cannot hold "
                    f"{ghosts} ghosts on each side and the cells that fill a neighbour's"
                )

    def cells(self, field: StridedArray) -> list[int]:
        return [
            length - 2 * ghosts for length, ghosts in zip(field.shape, self.ghosts, strict=False)
        ]

    def padded_layout(self) -> tuple[list[int], int] | None:
        """The `allocated` and `element_bytes` of a weir_halo_t, if that can describe the fields."""
        field, axes = self.fields[0], len(self.ranks)
        layout = field.shape, field.strides, field.itemsize
        if any((other.shape, other.strides, other.itemsize) != layout for other in self.fields):
            return None
        cell_bytes, gaps, _ = simplify(field.itemsize, field.shape[axes:], field.strides[axes:])
        if gaps or not 0 < cell_bytes == field.strides[axes - 1]:
            return None
        allocated = field.shape[:axes]
        for axis in reversed(range(1, axes)):
            allocated[axis], rest = divmod(field.strides[axis - 1], field.strides[axis])
            if rest or allocated[axis] < field.shape[axis]:
                return None
        return allocated, cell_bytes

    def neighbour(self, rank: int, direction: Sequence[int]) -> int | None:
        peer, scale = 0, 1
        for axis in reversed(range(len(self.ranks))):
            ranks = self.ranks[axis]
            place = rank // scale % ranks + direction[axis]
            if not (self.periodic[axis] or 0 <= place < ranks):
                return None
            peer, scale = peer + place % ranks * scale, scale * ranks
        return peer

    def slab(
        self, field: StridedArray, direction: Sequence[int], sends: bool
    ) -> tuple[list[int], list[int]]:
        """The first index and the shape of the cells that go in a direction, or of its ghosts."""
        first, shape = [], field.shape
        for axis, cells in enumerate(self.cells(field)):
            step, ghosts = direction[axis], self.ghosts[axis]
            first.append((cells if step > 0 else ghosts) + (0 if sends else step * ghosts))
            shape[axis] = ghosts if step else cells
        return first, shape

    def transfers(self, rank: int, corners: bool) -> Iterator[Transfer]:
        """For any layout. They match those of weir_plan_create_halo, which another rank may use."""
        directions = list(itertools.product((-1, 0, 1), repeat=len(self.ranks)))
        for tag, direction in enumerate(directions):
            crossed = [ghosts for ghosts, step in zip(self.ghosts, direction, strict=True) if step]
            peer = self.neighbour(rank, direction)
            if peer is None or not crossed or 0 in crossed or (len(crossed) > 1 and not corners):
                continue
            opposite = len(directions) - 1 - tag
            for place, field in enumerate(self.fields):
                for sends in False, True:
                    part = part_of(field, *self.slab(field, direction, sends))
                    yield Transfer(place, sends, peer, tag if sends else opposite, *part)
