"""How to read each type of array without a copy, and how to find its current stream.

None of this waits for a GPU or orders streams, unless a protocol leaves no other way.
"""

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol, TypeAlias

from ._core import HostStream, Mode

if TYPE_CHECKING:
    from typing_extensions import Buffer
else:
    Buffer = memoryview


class SupportsDLPack(Protocol):
    def __dlpack_device__(self) -> object: ...


class SupportsArrayInterface(Protocol):
    @property
    def __array_interface__(self) -> object: ...


class SupportsCudaArrayInterface(Protocol):
    @property
    def __cuda_array_interface__(self) -> object: ...


class SupportsCudaStream(Protocol):
    def __cuda_stream__(self) -> object: ...


class CupyStream(Protocol):
    @property
    def ptr(self) -> int: ...


class TorchStream(Protocol):
    @property
    def cuda_stream(self) -> int: ...


ArrayLike: TypeAlias = SupportsDLPack | SupportsArrayInterface | SupportsCudaArrayInterface | Buffer
StreamLike: TypeAlias = SupportsCudaStream | CupyStream | TorchStream | int | HostStream | Mode
Op: TypeAlias = Literal["sum", "prod", "min", "max", "band", "bor", "bxor", "minloc", "maxloc"]

LEGACY_STREAM = 1
NO_STREAM = -1  # to __dlpack__: order nothing
CUDA_DEVICES = (2, 13)  # kDLCUDA and kDLCUDAManaged


class Interface(NamedTuple):
    """What one of the two array interfaces says."""

    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # empty if it is contiguous
    kind: str
    itemsize: int
    is_swapped: bool
    is_read_only: bool
    is_on_gpu: bool
    owner: object


class Library(NamedTuple):
    """How to use the arrays of one type."""

    # Gives a memoryview, a DLPack capsule or an Interface.
    export: Callable[[Any], object]
    # Takes an array and its GPU.
    current_stream: Callable[[Any, int], StreamLike] | None = None
    # DLPack's table of C functions, which does the work of the two above, and is faster.
    exchange_api: object = None
    check: Callable[[Any], None] | None = None


def has_objects(descr: object) -> bool:
    if isinstance(descr, list):
        return any(has_objects(field[1]) for field in descr)
    return str(descr)[1:2] == "O"


def pair_of(array: object) -> str:
    """The types of a record's two fields, if each begins one of its halves. Otherwise empty."""
    dtype: Any = getattr(array, "dtype", None)
    fields = [dtype.fields[name] for name in getattr(dtype, "names", None) or ()]
    if len(fields) != 2 or (fields[0][1], 2 * fields[1][1]) != (0, dtype.itemsize):
        return ""
    return f"{fields[0][0].str}{fields[1][0].str}" if fields[1][1] == fields[0][0].itemsize else ""


def read_interface(interface: dict[str, Any], is_on_gpu: bool) -> Interface:
    typestr = interface["typestr"]
    if interface.get("mask") is not None or not isinstance(interface.get("data"), tuple):
        raise TypeError("the array's interface has a mask, or gives no address")
    if has_objects(interface.get("descr", typestr)) or typestr[1] not in "biufcmMSUV":
        raise TypeError("the array holds Python objects, which mean nothing to another rank")
    itemsize = int(typestr[2:].partition("[")[0]) * (4 if typestr[1] == "U" else 1)
    address, is_read_only = interface["data"]
    shape, strides = interface["shape"], interface.get("strides") or ()
    kind, is_swapped = typestr[1], typestr[0] == ">"
    return Interface(
        address,
        shape,
        strides,
        kind,
        itemsize,
        is_swapped,
        bool(is_read_only),
        is_on_gpu,
        interface,
    )


def export_host_interface(array: Any) -> Interface:
    return read_interface(array.__array_interface__, False)


def export_cuda_interface(array: Any) -> Interface:
    return read_interface(array.__cuda_array_interface__, True)


def export_numpy(array: Any) -> object:
    try:
        return memoryview(array)
    except ValueError:  # the buffer protocol has no name for dates, for example
        return export_host_interface(array)


def export_cupy(array: Any) -> object:
    try:
        return array.__dlpack__(stream=NO_STREAM)
    except BufferError:  # DLPack has no records
        return export_cuda_interface(array)


def check_tensor(tensor: Any) -> None:
    """PyTorch's table of C functions checks none of this."""
    if tensor.requires_grad:
        raise BufferError("the tensor requires a gradient, which Weir would bypass: pass detach()")
    if tensor.is_conj() or tensor.is_neg():
        raise BufferError("the tensor's memory has other signs than its values: resolve them first")


def export_dlpack(array: Any) -> object:
    """The protocol cannot name a current stream. So the library makes the legacy one wait."""
    stream = LEGACY_STREAM if array.__dlpack_device__()[0] in CUDA_DEVICES else None
    try:
        return array.__dlpack__(stream=stream, max_version=(1, 0), copy=False)
    except TypeError:  # before DLPack 1
        return array.__dlpack__(stream=stream)


def is_instance(array: object, module: str, name: str) -> bool:
    return isinstance(array, getattr(sys.modules.get(module), name, ()))


def has_buffer(array: Any) -> bool:
    try:
        memoryview(array)
    except TypeError:
        return False
    except (ValueError, BufferError):  # this one, but not its type
        pass
    return True


def is_array(array: object) -> bool:
    names = "__cuda_array_interface__", "__dlpack__", "__array_interface__"
    return any(hasattr(array, name) for name in names) or has_buffer(array)


def export_any(array: Any) -> object:
    """One type may have arrays on the host and on GPUs, with other protocols for each."""
    if hasattr(array, "__cuda_array_interface__"):
        return export_cuda_interface(array)
    try:
        return memoryview(array)
    except (TypeError, BufferError):
        pass
    return export_dlpack(array) if hasattr(array, "__dlpack__") else export_host_interface(array)


def stream_of_any(array: Any, gpu: int) -> int:
    if hasattr(array, "__cuda_array_interface__"):
        return array.__cuda_array_interface__.get("stream") or LEGACY_STREAM
    export_dlpack(array)
    return LEGACY_STREAM


def library_of(array: object, name: str) -> Library:
    api = getattr(type(array), "__dlpack_c_exchange_api__", None)
    if is_instance(array, "numpy.ma", "MaskedArray"):
        raise TypeError(f"{name} would lose its mask: pass its data and its mask apart")
    if is_instance(array, "numpy", "ndarray"):
        return Library(export_numpy)
    if is_instance(array, "cupy", "ndarray"):
        current = sys.modules["cupy"].cuda.get_current_stream
        return Library(export_cupy, lambda _, gpu: current(max(gpu, -1)))
    if is_instance(array, "torch", "Tensor"):
        cuda = sys.modules["torch"].cuda
        return Library(
            lambda tensor: tensor.__dlpack__(stream=NO_STREAM if tensor.is_cuda else None),
            lambda _, gpu: cuda.current_stream(gpu),
            api,
            check_tensor,
        )
    if not is_array(array):
        raise TypeError(
            f"{name} is of type {type(array).__name__}, not an array: it has no DLPack, array "
            "interface or buffer protocol"
        )
    return Library(export_any, stream_of_any, api)
