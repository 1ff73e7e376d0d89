"""NumPy's arrays and generators, and PyTorch's tensors."""

import importlib
import json
from typing import Any

import numpy as np
from numpy.lib.format import descr_to_dtype, dtype_to_descr

from nbjudge.wire.codecs.base import Codec, Unsupported, exactly, expect, family

# The other generators' states hold an index that NumPy does not check, so they are not safe.
_BIT_GENERATORS = ("PCG64", "PCG64DXSM")


def _dtype_parts(dtype: Any) -> tuple[Any, ...]:
    if dtype.names is not None:
        return (json.dumps(dtype_to_descr(dtype)),)
    if dtype.kind == "T":
        missing = [("na_object", dtype.na_object)] if hasattr(dtype, "na_object") else []
        return "T", ("coerce", dtype.coerce), *missing
    return (dtype.str,)


def _dtype(text: str, *options: Any) -> Any:
    if text == "T":
        return np.dtypes.StringDType(**dict(options))
    if not text.startswith("["):
        return np.dtype(text)

    def fields(listed: Any) -> Any:
        if isinstance(listed, str):
            return listed
        return [(n if isinstance(n, str) else tuple(n), fields(t), *s) for n, t, *s in listed]

    return descr_to_dtype(fields(json.loads(text)))


def _array_parts(array: Any) -> tuple[Any, ...]:
    content = tuple(array.ravel().tolist()) if array.dtype.hasobject else array.tobytes()
    flags = array.flags
    order = "F" if flags.fnc else "C" if flags.c_contiguous else ""
    return array.shape, content, order, flags.writeable, *_dtype_parts(array.dtype)


def _array(shape: Any, content: Any, order: Any, writeable: bool, *kind: Any) -> Any:
    """`order` is empty if the sender's array is not contiguous. Positions in our copy then differ
    from those in the original, so the copy must never serve as a base. Making it a view ensures
    that."""
    dtype = _dtype(*kind)
    if dtype.hasobject:  # raw bytes would be read as pointers
        flat = np.fromiter(expect(tuple, content), object).astype(dtype)
    else:
        flat = np.frombuffer(expect(bytes, content), dtype) if content else np.empty(0, dtype)
    array = flat.reshape(shape).copy(order) if order else flat.copy().reshape(shape)
    if not writeable:
        array.flags.writeable = False
    return array


def _refill_array(target: Any, new: Any) -> None:
    if target.shape != new.shape:
        if target.size != new.size:  # growing it would move its memory from under its views
            raise ValueError("an array has changed its size")
        target.resize(new.shape, refcheck=False)
    if target.flags.writeable:
        target[...] = new


def _generator_parts(generator: Any) -> tuple[Any, ...]:
    state = generator.bit_generator.state
    if state["bit_generator"] not in _BIT_GENERATORS:
        raise Unsupported
    return _BIT_GENERATORS.index(state["bit_generator"]), json.dumps(state)


def _generator(kind: int, state: str) -> Any:
    bits = getattr(np.random, _BIT_GENERATORS[kind])(0)
    bits.state = json.loads(state)
    return np.random.Generator(bits)


def legacy_state(state: Any) -> Any:
    """Check the position in the state, because NumPy would read memory outside the key."""
    _, key, position, *_ = state
    if not 0 <= position <= len(key) == 624:
        raise ValueError("not the state of a generator")
    return state


def _legacy_generator(*state: Any) -> Any:
    generator = np.random.RandomState(0)
    generator.set_state(legacy_state(state))
    return generator


def _tensor_parts(tensor: Any) -> tuple[Any, ...]:
    torch = importlib.import_module("torch")
    if tensor.layout != torch.strided or tensor.is_quantized or tensor.is_meta:
        raise Unsupported
    flat = tensor.detach().cpu().resolve_conj().resolve_neg().reshape(-1)
    content = flat.clone(memory_format=torch.contiguous_format).view(torch.uint8).numpy()
    role = "parameter" if type(tensor) is torch.nn.Parameter else "leaf" if tensor.is_leaf else ""
    gradient = tensor.grad if tensor.is_leaf else None
    layout = tensor.dtype, tuple(tensor.shape), tensor.is_contiguous()
    return content, layout, tensor.requires_grad, role, gradient


def _tensor(content: Any, layout: Any, tracked: bool, role: str, grad: Any) -> Any:
    torch = importlib.import_module("torch")
    dtype, shape, is_contiguous = layout
    flat = torch.from_numpy(content).view(dtype) if len(content) else torch.empty(0, dtype=dtype)
    # As in `_array`, the copy of a tensor that is not contiguous is made a view.
    tensor = flat.reshape(shape).clone() if is_contiguous else flat.clone().reshape(shape)
    tensor.requires_grad_(tracked)
    tensor = torch.nn.Parameter(tensor, tracked) if role == "parameter" else tensor
    tensor.grad = grad
    with torch.enable_grad():  # a computed tensor gets a `grad_fn`, but not its graph
        return tensor if role else tensor.clone()


def _refill_tensor(target: Any, new: Any) -> None:
    if target.shape == new.shape:
        target.data.copy_(new.data)
    else:
        target.data = new.data
    if target.is_leaf:
        target.requires_grad_(new.requires_grad).grad = new.grad


def _torch_dtype(name: str) -> Any:
    torch = importlib.import_module("torch")
    return expect(torch.dtype, vars(torch)[name])


CODECS = (
    Codec("array", exactly("numpy", "ndarray"), _array_parts, _array, _refill_array),
    Codec(
        "scalar",
        family("numpy", "generic"),
        lambda value: (np.asarray(value),),
        lambda array: expect(np.ndarray, array)[()],
    ),
    Codec("dtype", family("numpy", "dtype"), _dtype_parts, _dtype),
    Codec(
        "matrix",
        exactly("numpy", "matrix"),
        lambda matrix: (np.asarray(matrix),),
        lambda array: expect(np.ndarray, array).view(np.matrix),
        _refill_array,
    ),
    Codec(
        "masked",
        exactly("numpy.ma", "MaskedArray"),
        lambda array: (np.asarray(array.data), array.mask, array.fill_value),
        lambda array, mask, fill: np.ma.masked_array(
            expect(np.ndarray, array), mask, fill_value=fill
        ),
        _refill_array,
    ),
    Codec(
        "generator",
        exactly("numpy.random", "Generator"),
        _generator_parts,
        _generator,
        lambda target, new: setattr(target.bit_generator, "state", new.bit_generator.state),
    ),
    Codec(
        "legacy generator",
        exactly("numpy.random", "RandomState"),
        lambda generator: tuple(generator.get_state()),
        _legacy_generator,
        lambda target, new: target.set_state(new.get_state()),
    ),
    Codec(
        "tensor",
        lambda kind: exactly("torch", "Tensor")(kind) or exactly("torch.nn", "Parameter")(kind),
        _tensor_parts,
        _tensor,
        _refill_tensor,
    ),
    Codec(
        "tensor size",
        exactly("torch", "Size"),
        tuple,
        lambda *sides: importlib.import_module("torch").Size(sides),
    ),
    Codec("tensor dtype", exactly("torch", "dtype"), lambda d: (str(d)[6:],), _torch_dtype),
    Codec(
        "tensor device",
        exactly("torch", "device"),
        lambda device: (str(device),),
        lambda name: importlib.import_module("torch").device(expect(str, name)),
    ),
)
