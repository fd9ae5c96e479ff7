"""Arrays, tensors and frames: saved with no copy, and back with their views and gradients.

No library is imported to save. If it holds anything, it is loaded already.
"""

from __future__ import annotations

import bisect
import ctypes
import io
import mmap
import sys
from collections.abc import Iterator
from importlib import import_module
from typing import Any

from .builders import Memory, OneByOne, builder
from .pieces import PIECE_BYTES


def address_of(array: Any) -> int:
    return int(array.__array_interface__["data"][0])


def _axes_by_stride(array: Any) -> list[int]:
    if array.flags.c_contiguous:
        return list(range(array.ndim))
    return sorted(range(array.ndim), key=lambda axis: -array.strides[axis])


def _is_dense(array: Any) -> bool:
    return bool(array.transpose(_axes_by_stride(array)).flags.c_contiguous)


def _flat(array: Any) -> Any:
    """A dense array's items, as they lie in memory."""
    return sys.modules["numpy"].asarray(array).transpose(_axes_by_stride(array)).reshape(-1)


def _root_of(array: Any) -> Any:
    """The array whose memory this one looks at."""
    numpy, root, base = sys.modules["numpy"], array, array.base
    while isinstance(base, numpy.ndarray) or type(base).__name__ == "DummyArray":  # which `as_strided` puts between
        if type(base) in (numpy.ndarray, numpy.memmap):
            root = base
        base = base.base
    return root


@builder
def _array(shape: tuple[int, ...], dtype: Any, axes: list[int], writeable: bool, chunks: Iterator[bytes]) -> Any:
    numpy = import_module("numpy")
    if axes == sorted(axes):
        array = numpy.empty(shape, dtype)
    elif axes == sorted(axes, reverse=True):
        array = numpy.empty(shape, dtype, order="F")
    else:
        array = numpy.empty([shape[axis] for axis in axes], dtype).transpose(numpy.argsort(axes))
    target, start = memoryview(_flat(array).view("u1")), 0
    for chunk in chunks:
        target[start : start + len(chunk)] = chunk
        start += len(chunk)
    array.flags.writeable = writeable
    return array


@builder
def _view(kind: type, root: Any, offset: int, shape: Any, dtype: Any, strides: Any, writeable: bool) -> Any:
    numpy = import_module("numpy")
    if not isinstance(root, numpy.ndarray):
        root = _bytes_of(root).numpy()
    if dtype.hasobject:
        view = numpy.lib.stride_tricks.as_strided(_flat(root)[offset // dtype.itemsize :], shape, strides)
    else:
        view = numpy.ndarray.__new__(kind, shape, dtype, _flat(root).view("u1"), offset, strides)
    if not writeable:
        view.flags.writeable = False
    return view


def _bytes_of(storage: Any) -> Any:
    torch = sys.modules["torch"]
    return torch.empty(0, dtype=torch.uint8, device=storage.device).set_(storage)


@builder
def _storage(device: str, size: int, chunks: Iterator[bytes]) -> Any:
    torch = import_module("torch")
    if device.startswith("cuda") and torch.device(device).index >= torch.cuda.device_count():
        device = "cpu"
    storage, start = torch.UntypedStorage(size, device=device), 0
    for chunk in chunks:
        _bytes_of(storage)[start : start + len(chunk)] = torch.frombuffer(bytearray(chunk), dtype=torch.uint8)
        start += len(chunk)
    return storage


@builder
def _borrowed_storage(root: Any, offset: int, size: int) -> Any:
    return import_module("torch").from_numpy(_flat(root).view("u1")[offset : offset + size]).untyped_storage()


@builder
def _typed_storage(storage: Any, dtype: Any) -> Any:
    return import_module("torch").TypedStorage(wrap_storage=storage, dtype=dtype, _internal=True)


@builder
def _set_gradient(tensor: Any, state: tuple[Any, list[Any]]) -> None:
    tensor.grad, hooks = state
    for hook in hooks:
        tensor.register_hook(hook)


@builder
def _set_frame(frame: Any, state: tuple[Any, list[bool]]) -> None:
    """With copy-on-write, a block that shares its memory must know it, or a write would change both frames."""
    own, are_shared = state
    frame.__setstate__(own)
    for number, block in enumerate(frame._mgr.blocks):
        if any(are_shared[number : number + 1]):
            block.refs.add_index_reference(type(frame))  # it is held weakly, and a class lasts


@builder
def _polars_frame(slices: list[Iterator[bytes]]) -> Any:
    polars = import_module("polars")
    frames = [polars.DataFrame.deserialize(io.BytesIO(b"".join(chunks))) for chunks in slices]
    return polars.concat(frames, rechunk=False)


def _slices_of(frame: Any) -> Iterator[Memory]:
    """Polars would pickle a copy of the whole frame."""
    for rows in frame.iter_slices(max(int(frame.height * PIECE_BYTES / 2 / frame.estimated_size()), 1)):
        rows.serialize(file := io.BytesIO())
        yield _memory_of(file)


def _memory_of(file: io.BytesIO) -> Memory:
    return Memory(file, file.getbuffer().nbytes, lambda start, end: file.getbuffer()[start:end])


def _has_live_graph(tensor: Any) -> bool:
    """Whether `backward()` could still go through it. One that has done so has freed what its steps saved."""
    waiting, seen = [tensor.grad_fn], set()
    while waiting:
        if (step := waiting.pop()) is None or step in seen:
            continue
        seen.add(step)
        try:
            for name in dir(step):
                if name.startswith("_saved_"):
                    getattr(step, name)
        except RuntimeError:
            return False
        waiting += [earlier for earlier, _ in step.next_functions]
    return bool(seen)


class Lenders:
    """The arrays that a tensor may have its memory from. `torch.from_numpy` leaves no trace but the address."""

    def __init__(self, arrays: list[Any]) -> None:
        self._arrays = sorted(arrays, key=address_of)
        self._addresses = [address_of(array) for array in self._arrays]

    def of(self, storage: Any) -> Any:
        if not self._arrays or storage.device.type != "cpu" or storage.resizable():
            return None
        if (index := bisect.bisect_right(self._addresses, storage.data_ptr()) - 1) < 0:
            return None
        end = self._addresses[index] + self._arrays[index].nbytes
        return self._arrays[index] if storage.data_ptr() + storage.nbytes() <= end else None


class ArrayReducer:
    """For one pickle."""

    def __init__(self, to_cpu: bool, lenders: Lenders) -> None:
        self._to_cpu = to_cpu
        self._lenders = lenders
        self.storages: dict[int, Any] = {}
        self.losses: set[str] = set()
        self.gpus = 0
        """How many it takes to put each tensor back where it was."""

    def reduce(self, value: Any) -> Any:
        """None for what is not ours."""
        numpy, torch, pandas = map(sys.modules.get, ("numpy", "torch", "pandas"))
        if numpy and type(value) in (numpy.ndarray, numpy.memmap):
            return self._reduce_array(value)
        if torch and isinstance(value, torch.Tensor):
            return self._reduce_tensor(value)
        if torch and type(value) is torch.TypedStorage:
            return _typed_storage, (self._one_for(value._untyped_storage), value.dtype)
        if torch and type(value) is torch.UntypedStorage:
            return self._reduce_storage(value)
        if pandas and type(value) in (pandas.DataFrame, pandas.Series):
            are_shared = [hasattr(block, "refs") and block.refs.has_reference() for block in value._mgr.blocks]
            make, args, state = value.__reduce_ex__(5)[:3]
            return make, args, (state, are_shared), None, None, _set_frame
        if (polars := sys.modules.get("polars")) and type(value) is polars.DataFrame:
            is_large = value.estimated_size() > PIECE_BYTES
            return (_polars_frame, (OneByOne(_slices_of(value)),)) if is_large else None
        return None

    def _reduce_array(self, array: Any) -> Any:
        numpy, torch = sys.modules["numpy"], sys.modules.get("torch")
        if type(array) is numpy.memmap and isinstance(array.base, mmap.mmap) and array.mode != "c":
            mode, order = "r" if array.mode == "r" else "r+", "C" if array.flags.c_contiguous else "F"
            return numpy.memmap, (array.filename, array.dtype, mode, array.offset, array.shape, order)
        if not array.nbytes:
            return None
        root = _root_of(array)
        layout = array.shape, array.dtype, array.strides, array.flags.writeable
        if torch and isinstance(root.base, torch.Tensor):
            storage = self._one_for(root.base.untyped_storage())
            return _view, (type(array), storage, address_of(array) - storage.data_ptr(), *layout)
        if array.dtype.hasobject or root.dtype.hasobject:
            is_plain = array.dtype == root.dtype == object and (root.flags.c_contiguous or root.flags.f_contiguous)
            if root is array or not is_plain:
                return None
        if not _is_dense(root):
            return None
        if root is not array:
            return _view, (type(array), root, address_of(array) - address_of(root), *layout)
        flat = _flat(array).view("u1")
        memory = Memory(array, array.nbytes, lambda start, end: flat[start:end])
        return _array, (array.shape, array.dtype, _axes_by_stride(array), array.flags.writeable, memory)

    def _one_for(self, storage: Any) -> Any:
        """Older versions of torch make a new object each time that a tensor is asked for its storage."""
        return self.storages.setdefault(storage._cdata, storage)

    def _reduce_storage(self, storage: Any) -> Any:
        self._one_for(storage)
        size, device = storage.nbytes(), storage.device
        if device.type == "meta":
            return None
        if (root := self._lenders.of(storage)) is not None:
            return _borrowed_storage, (root, storage.data_ptr() - address_of(root), size)

        def read(start: int, end: int) -> Any:
            on_cpu = _bytes_of(storage)[start:end].cpu()  # a piece at a time, where torch would copy all of it
            buffer: Any = (ctypes.c_char * (end - start)).from_address(on_cpu.data_ptr())
            buffer.owner = on_cpu
            return buffer

        if device.type == "cuda" and not self._to_cpu:
            self.gpus = max(self.gpus, device.index + 1)
        return _storage, ("cpu" if self._to_cpu else str(device), size, Memory(storage, size, read))

    def _reduce_tensor(self, tensor: Any) -> Any:
        if tensor.grad_fn is not None and _has_live_graph(tensor):
            self.losses.add("the autograd graph")
        gradient = tensor.grad if tensor.is_leaf or tensor.retains_grad else None
        hooks = list((tensor._backward_hooks or {}).values())
        if gradient is None and not hooks:
            return None
        make, args = tensor.__reduce_ex__(5)
        return make, args, (gradient, hooks), None, None, _set_gradient


def can_lend(item: Any) -> bool:
    numpy = sys.modules.get("numpy")
    if not numpy or type(item) is not numpy.ndarray:
        return False
    return item.base is None and item.nbytes > 0 and not item.dtype.hasobject and _is_dense(item)
