"""SciPy's sparse matrices, with their entries in the order in which they are stored.

SciPy's C code trusts the indices. So each builder checks them, and keeps a copy of its own that
the sender cannot change afterwards.
"""

import importlib
from typing import Any

import numpy as np

from nbjudge.wire.codecs.base import Codec, exactly, expect

_FORMATS = ("csr", "csc", "coo", "bsr", "dia", "dok", "lil")
_CLASSES = tuple(f"{form}_{kind}" for form in _FORMATS for kind in ("matrix", "array"))
_COMPRESSED = ("csr", "csc", "bsr")
_FARTHEST_DIAGONAL = 2**30


def _parts(matrix: Any) -> tuple[Any, ...]:
    head = _CLASSES.index(type(matrix).__name__), matrix.shape
    if matrix.format in _COMPRESSED:
        return *head, None, matrix.data, matrix.indices, matrix.indptr
    if matrix.format == "dia":
        return *head, None, matrix.data, matrix.offsets
    entries = matrix.tocoo()
    places = getattr(entries, "coords", None) or (entries.row, entries.col)
    return *head, bool(entries.has_canonical_format), entries.data, *places


def _build(index: int, shape: Any, is_canonical: Any, *arrays: Any) -> Any:
    sparse = importlib.import_module("scipy.sparse")
    kind, form = getattr(sparse, _CLASSES[index]), _CLASSES[index][:3]
    values, *places = (np.array(expect(np.ndarray, array)) for array in arrays)
    if form in _COMPRESSED:
        return _compressed(kind, shape, values, *places)
    if form == "dia":
        (offsets,) = places
        if (np.abs(offsets.astype(float)) > _FARTHEST_DIAGONAL).any():
            raise ValueError("a diagonal lies far outside the matrix")
        return kind((values, offsets), shape=shape)
    entries = sparse.coo_array((values, tuple(places)), shape=shape)  # this checks the places
    matrix = kind(entries, copy=True)
    if form == "coo":
        matrix.has_canonical_format = bool(is_canonical)
    elif form == "dok" and hasattr(matrix, "_dict") and len(places) == 2:
        keys = zip(*(place.tolist() for place in places), strict=True)
        matrix._dict = {key: matrix._dict[key] for key in keys}  # the conversion has sorted them
    return matrix


def _compressed(kind: Any, shape: Any, values: Any, indices: Any, starts: Any) -> Any:
    matrix = kind((values, indices, starts), shape=shape)
    matrix.check_format(full_check=True)
    if (matrix.indptr[1:] < matrix.indptr[:-1]).any():  # SciPy skips this if there is no entry
        raise ValueError("the rows of a sparse matrix are out of order")
    if indices.dtype == np.int64:  # SciPy may have chosen smaller integers
        matrix.indices = matrix.indices.astype(np.int64)
        matrix.indptr = matrix.indptr.astype(np.int64)
    return matrix


def _refill(target: Any, new: Any) -> None:
    # All of the old state goes, since SciPy remembers there whether the indices are sorted.
    target.__dict__ = vars(expect(type(target), new)).copy()


CODECS = (Codec("sparse", exactly("scipy.sparse", *_CLASSES), _parts, _build, _refill),)
