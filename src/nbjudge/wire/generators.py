"""The global random generators: Python's, NumPy's and, if it is loaded, PyTorch's."""

import random
import sys

import msgspec
import numpy as np
import numpy.random  # NumPy would otherwise load it on first use, again in every child

from nbjudge.wire.codecs.arrays import legacy_state


def seed(number: int) -> None:
    random.seed(number)
    np.random.seed(number)
    if torch := sys.modules.get("torch"):
        torch.default_generator.manual_seed(number)


def save() -> bytes:
    name, key, *rest = np.random.get_state()
    torch = sys.modules.get("torch")
    tensors = torch.get_rng_state().numpy().tobytes() if torch else b""
    return msgspec.msgpack.encode((random.getstate(), name, bytes(key), rest, tensors))  # type: ignore[arg-type]


def restore(state: bytes) -> None:
    (version, words, spare), name, key, rest, tensors = msgspec.msgpack.decode(state)
    random.setstate((version, tuple(words), spare))
    np.random.set_state(legacy_state((name, np.frombuffer(key, np.uint32), *rest)))
    if tensors and (torch := sys.modules.get("torch")):
        torch.set_rng_state(torch.frombuffer(bytearray(tensors), dtype=torch.uint8))
