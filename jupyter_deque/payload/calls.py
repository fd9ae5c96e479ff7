"""An executor's functions, arguments, results and errors, as bytes. The caller and its workers both use this."""

from __future__ import annotations

import hashlib
import io
import pickle
import sys
import traceback
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from .arrays import ArrayReducer, Lenders
from .builders import Call, builder
from .masking import masked
from .pickling import Inline, Namespace, Unpickler, add_sources, pack_plain, pickler_for

_PLAIN, _RICH = b"p", b"r"


class _Tensors(ArrayReducer):
    """A row of an array goes alone, where a notebook's variable would take the whole array along."""

    def reduce(self, value: Any) -> Any:
        if not (torch := sys.modules.get("torch")):
            return None
        is_simple = type(value) is torch.Tensor and value.layout is torch.strided and not value.requires_grad
        if is_simple and 2 * value.numel() * value.element_size() < value.untyped_storage().nbytes():
            return value.clone().__reduce_ex__(5)
        return super().reduce(value) if type(value) in (torch.TypedStorage, torch.UntypedStorage) else None


def pack(value: Any, *, is_result: bool = False, places: Namespace | None = None) -> bytes:
    """The variables of `__main__` that its functions read go along, but don't come back with a result.

    So do `places`, which are what the caller has changed in modules.

    A result's tensors come back on the CPU, since the caller has been given no GPU.
    """
    with suppress(pickle.PicklingError):
        return _PLAIN + pack_plain(value)
    output: Any = Inline()
    namespace = vars(sys.modules["__main__"])
    pickler = pickler_for(output, namespace, _Tensors(is_result, Lenders([])), is_saved=False)
    pickler.dump(value)
    names = list(places or ())
    for place in (places or {}).values():
        pickler.dump(place)
    while not is_result and (more := sorted(pickler.uses.difference(names))):
        for name in more:
            try:
                pickler.dump(namespace[name])
            except Exception as error:  # pickling runs the object's own code
                raise pickle.PicklingError(f"it reads {name}, which cannot be pickled: {error}") from error
        names += more
    return _RICH + pickle.dumps((sys.version_info[:2], pickler.sources, names), 5) + bytes(output.getvalue())


def unpack(data: bytes, *, with_globals: bool = False) -> tuple[Any, Namespace]:
    file = io.BytesIO(data)
    if file.read(1) == _PLAIN:
        return pickle.load(file), {}
    python, sources, names = pickle.load(file)
    add_sources(sources)
    unpickler = Unpickler(file, python, Inline.chunks_of)
    try:
        return unpickler.load(), {name: unpickler.load() for name in names if with_globals}
    except TypeError as error:
        if tuple(python) == sys.version_info[:2]:
            raise
        mend = "Put that function or class in a module and import it, or use one version of Python on both sides."
        raise TypeError(f"This cannot be loaded: {error}. {mend}") from None


def fingerprint(value: Any) -> bytes:
    return hashlib.sha256(pack(value, is_result=True)).digest()


@builder
def _error(kind: type[BaseException], args: tuple[Any, ...], state: dict[str, Any]) -> BaseException:
    error = kind.__new__(kind)
    error.args = args
    vars(error).update(state)
    return error


def _copies_of(error: BaseException) -> Iterator[object]:
    """The plain way calls its class with its `args`, which many a class's own `__init__` refuses or changes."""
    yield error
    args = tuple(masked(list(error.args)))
    yield Call(_error, type(error), args, masked(vars(error)))
    yield Call(_error, type(error), args, {})
    if _shows_a_secret(error):
        yield Call(_error, type(error), (masked(_last_lines(error)).partition(": ")[2],), {})


def _last_lines(error: BaseException) -> str:
    return "".join(traceback.format_exception_only(type(error), error)).strip()


def _shows_a_secret(error: BaseException) -> bool:
    text = "".join(traceback.format_exception(type(error), error, None)) + repr(error)
    return bool(masked(text) != text)


def pack_error(error: BaseException) -> bytes:
    """Its traceback as text, and the error itself if a copy of it can be made that prints no secret."""
    frames = error.__traceback__ and error.__traceback__.tb_next  # the first is the worker's own
    text = masked("".join(traceback.format_exception(type(error), error, frames)))
    line = masked(_last_lines(error))
    for candidate in _copies_of(error):
        try:
            copy = unpack(data := pack(candidate, is_result=True))[0]
            if (candidate is not error or str(copy) == str(error)) and not _shows_a_secret(copy):
                return pickle.dumps((text, line, data), 5)
        except Exception:  # pickling runs the object's own code
            continue
    return pickle.dumps((text, line, b""), 5)
