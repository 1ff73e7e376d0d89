"""Arrays and tensors that show a part of another one's memory, which is called their base.

If both sides hold the base, a view crosses as its place in it, and is a real view on both sides.
"""

import sys
from typing import Any

import numpy as np

from nbjudge.wire.codecs.base import expect

_SOLE_HOLDER = 3  # references to a base: its view's, a variable's, and getrefcount's own


def _is_tensor(value: Any) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and type(value) in (torch.Tensor, torch.nn.Parameter)


def _can_be_base(value: Any) -> bool:
    """Whether its memory is one block of numbers that is laid out alike on both sides."""
    if type(value) is np.ndarray:
        return value.flags.forc and not value.dtype.hasobject
    is_plain = _is_tensor(value) and value.is_cpu and not (value.is_sparse or value.requires_grad)
    return is_plain and value.is_contiguous()


def _steps(value: Any) -> tuple[int, ...]:
    """The strides, in bytes."""
    if type(value) is np.ndarray:
        return value.strides
    return tuple(step * value.itemsize for step in value.stride())


def base_of(value: Any) -> Any:
    """Return the base of a plain view, and None for any other value."""
    if type(value) is np.ndarray:
        base = value.base
        return base if type(base) is np.ndarray else None
    if _is_tensor(value) and (base := value._base) is not None:
        is_plain = not (value.requires_grad or value.is_conj() or value.is_neg())
        return base if is_plain and value.dtype == base.dtype else None
    return None


def fits(view: Any, base: Any) -> bool:
    """Whether the view can be made again from its place in this array or tensor."""
    if base is None or isinstance(view, np.ndarray) != isinstance(base, np.ndarray):
        return False
    return _can_be_base(base) and _is_inside(base, view.itemsize, *place(view, base)[1:4])


def place(view: Any, base: Any) -> tuple[Any, ...]:
    """What `build` needs, besides the base."""
    if type(view) is np.ndarray:
        offset, writeable = view.ctypes.data - base.ctypes.data, view.flags.writeable
    else:
        offset, writeable = view.data_ptr() - base.data_ptr(), True
    return view.dtype, tuple(view.shape), offset, _steps(view), writeable


def _is_inside(base: Any, itemsize: int, shape: Any, offset: int, steps: Any) -> bool:
    """Check the bounds with Python's integers, because NumPy's own check can overflow."""
    first = last = expect(int, offset)
    for side, step in zip(shape, steps, strict=True):
        reach = (expect(int, side) - 1) * expect(int, step)
        first, last = first + min(reach, 0), last + max(reach, 0)
    return all(side > 0 for side in shape) and first >= 0 and 0 < itemsize <= base.nbytes - last


def build(base: Any, dtype: Any, shape: Any, offset: int, steps: Any, writeable: bool) -> Any:
    """Make the view. It must stay inside `base`, because the memory around that may be secret."""
    if type(base) is np.ndarray and expect(np.dtype, dtype).hasobject:
        raise TypeError("a view would read numbers as pointers")
    size = dtype.itemsize if type(base) is np.ndarray else base.itemsize
    shape, steps = expect(tuple, shape), expect(tuple, steps)
    if not (_can_be_base(base) and _is_inside(base, size, shape, offset, steps)):
        raise ValueError("a view lies outside its base")
    if type(base) is not np.ndarray:
        if any(distance % size for distance in (offset, *steps)):
            raise ValueError("a view lies between the items of its base")
        start = base.storage_offset() + offset // size
        return base.as_strided(shape, [step // size for step in steps], start)
    view = np.ndarray(shape, dtype, base, offset, steps)
    if not writeable:
        view.flags.writeable = False
    return view


def shares_memory(value: Any) -> bool:
    """Whether something else in this process may read or write the value's memory."""
    if issubclass(type(value), np.ndarray):
        base = np.ndarray.base.__get__(value)
        if base is None:
            return False
        return sys.getrefcount(base) > _SOLE_HOLDER or getattr(base, "base", base) is not None
    if not _is_tensor(value):
        return False
    count = getattr(sys.modules["torch"]._C, "_storage_Use_Count", None)
    storage = value.untyped_storage()
    return count is None or count(storage._cdata) > 2  # the value, and `storage`
