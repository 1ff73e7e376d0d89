"""pandas objects, with their indexes and dtypes."""

import importlib
from typing import Any

import numpy as np

from nbjudge.wire.codecs.base import Codec, Unsupported, exactly, expect, family


def _pandas() -> Any:
    return importlib.import_module("pandas")


def _values(column: Any) -> Any:
    """The data of a Series or an Index: a NumPy array, or one of pandas' own arrays."""
    return column.to_numpy() if isinstance(column.dtype, np.dtype) else column.array


def _dtype_parts(dtype: Any) -> tuple[Any, ...]:
    pd = _pandas()
    if isinstance(dtype, pd.CategoricalDtype):
        return "category", dtype.categories, dtype.ordered
    if isinstance(dtype, pd.StringDtype):
        return "string", dtype.storage, dtype.na_value is pd.NA
    if isinstance(dtype, pd.DatetimeTZDtype):
        return "zoned", dtype.unit, dtype.tz
    try:
        if pd.api.types.pandas_dtype(str(dtype)) == dtype:
            return (str(dtype),)
    except (TypeError, NotImplementedError):
        pass
    raise Unsupported


def _dtype(name: str, *options: Any) -> Any:
    pd = _pandas()
    match name, options:
        case "category", _:
            return pd.CategoricalDtype(*options)
        case "string", (storage, is_nullable):
            return pd.StringDtype(storage) if is_nullable else pd.StringDtype(storage, np.nan)
        case "zoned", _:
            return pd.DatetimeTZDtype(*options)
    return pd.api.types.pandas_dtype(expect(str, name))


def _array_parts(array: Any) -> tuple[Any, ...]:
    pd = _pandas()
    if isinstance(array, pd.arrays.NumpyExtensionArray) and array.dtype.name not in (
        "str",
        "string",
    ):
        return array.dtype.numpy_dtype, array.to_numpy()
    _dtype_parts(array.dtype)
    if isinstance(array, pd.Categorical):
        return array.dtype, array.codes
    if isinstance(array.dtype, pd.DatetimeTZDtype):
        return array.dtype, array.tz_convert(None).to_numpy()
    codes, distinct = array.factorize(use_na_sentinel=False)  # text repeats, so this is far smaller
    return array.dtype, np.asarray(distinct, object), codes


def _array(dtype: Any, values: Any, codes: Any = None) -> Any:
    pd = _pandas()
    expect(np.ndarray, values)
    if isinstance(dtype, pd.CategoricalDtype):
        return pd.Categorical.from_codes(values.copy(), dtype=dtype)
    if isinstance(dtype, pd.DatetimeTZDtype):
        return pd.array(values).tz_localize("UTC").tz_convert(dtype.tz)
    array = pd.array(values, dtype)
    return array if codes is None else array.take(codes)


def _index_parts(index: Any) -> tuple[Any, ...]:
    pd = _pandas()
    if isinstance(index, pd.MultiIndex):
        return tuple(index.names), tuple(index.levels), tuple(index.codes)
    if isinstance(index, pd.RangeIndex):
        return index.name, range(index.start, index.stop, index.step)
    is_regular = isinstance(index, pd.DatetimeIndex | pd.TimedeltaIndex)
    return index.name, _values(index), index.freq if is_regular else None


def _index(name: Any, values: Any, more: Any = None) -> Any:
    pd = _pandas()
    if isinstance(values, tuple):
        return pd.MultiIndex(values, more, names=name, verify_integrity=True)
    if isinstance(values, range):
        return pd.RangeIndex.from_range(values, name)
    index = pd.Index(values, values.dtype, name=name, tupleize_cols=False)
    return type(index)(index, freq=expect(pd.offsets.BaseOffset, more)) if more else index


def _offset_parts(offset: Any) -> tuple[Any, ...]:
    # A calendar is made again from the week's mask and the holidays.
    options = (pair for pair in offset.kwds.items() if pair[0] != "calendar")
    return type(offset).__name__, offset.n, offset.normalize, *options


def _offset(name: str, n: int, normalize: bool, *options: Any) -> Any:
    offsets = _pandas().offsets
    if not issubclass(kind := vars(offsets)[name], offsets.BaseOffset):
        raise TypeError(f"{name} is not an offset")
    return kind(n, normalize, **dict(options))


def _notes(table: Any) -> tuple[Any, ...]:
    """What a Series or a DataFrame holds besides its data."""
    return table.flags.allows_duplicate_labels, *table.attrs.items()


def _with_notes(table: Any, notes: Any) -> Any:
    table.flags.allows_duplicate_labels, table.attrs = notes[0], dict(notes[1:])
    return table


def _refill_table(target: Any, new: Any) -> None:
    target._update_inplace(new)
    _with_notes(target, _notes(new))
    if target.ndim == 1:
        target.name = new.name


def _writable(values: Any) -> Any:
    """pandas 3 hands out its data as read-only, though the table itself can be changed."""
    return np.require(values, requirements="W") if isinstance(values, np.ndarray) else values


def _series(values: Any, index: Any, name: Any) -> Any:
    pd = _pandas()
    return pd.Series(_writable(values), expect(pd.Index, index), values.dtype, name, copy=False)


def _frame_parts(frame: Any) -> tuple[Any, ...]:
    kinds = set(frame.dtypes)
    if len(kinds) == 1 and isinstance(kinds.pop(), np.dtype):  # wide tables are of this kind
        return frame.columns, frame.index, frame.to_numpy()
    return frame.columns, frame.index, tuple(_values(column) for _, column in frame.items())


def _frame(columns: Any, index: Any, values: Any) -> Any:
    pd = _pandas()
    if isinstance(values, tuple):
        rows = pd.RangeIndex(len(index))
        series = {place: _series(column, rows, None) for place, column in enumerate(values)}
        frame = pd.DataFrame(series, rows, copy=False)
    else:
        frame = pd.DataFrame(_writable(values), dtype=values.dtype, copy=False)
    frame.columns, frame.index = expect(pd.Index, columns), expect(pd.Index, index)
    return frame


def _timestamp(moment: Any, zone: Any) -> Any:
    stamp = _pandas().Timestamp(expect(np.datetime64, moment))
    return stamp if zone is None else stamp.tz_localize("UTC").tz_convert(zone)


CODECS = (
    Codec(
        "frame",
        exactly("pandas", "DataFrame"),
        lambda frame: (_notes(frame), *_frame_parts(frame)),
        lambda notes, *parts: _with_notes(_frame(*parts), notes),
        _refill_table,
    ),
    Codec(
        "series",
        exactly("pandas", "Series"),
        lambda series: (_notes(series), _values(series), series.index, series.name),
        lambda notes, *parts: _with_notes(_series(*parts), notes),
        _refill_table,
    ),
    Codec("index", family("pandas", "Index"), _index_parts, _index),
    Codec(
        "column",
        family("pandas.api.extensions", "ExtensionArray"),
        _array_parts,
        _array,
        visits_items=True,
    ),
    Codec("column dtype", family("pandas.api.extensions", "ExtensionDtype"), _dtype_parts, _dtype),
    Codec("offset", family("pandas.tseries.offsets", "BaseOffset"), _offset_parts, _offset),
    Codec("timestamp", exactly("pandas", "Timestamp"), lambda t: (t.asm8, t.tz), _timestamp),
    Codec(
        "duration",
        exactly("pandas", "Timedelta"),
        lambda duration: (duration.asm8,),
        lambda duration: _pandas().Timedelta(expect(np.timedelta64, duration)),
    ),
    Codec(
        "period",
        exactly("pandas", "Period"),
        lambda period: (period.ordinal, period.freqstr),
        lambda ordinal, frequency: _pandas().Period(ordinal=ordinal, freq=frequency),
    ),
    Codec(
        "interval",
        exactly("pandas", "Interval"),
        lambda interval: (interval.left, interval.right, interval.closed),
        lambda *parts: _pandas().Interval(*parts),
    ),
    Codec(
        "missing",
        exactly("pandas.api.typing", "NAType", "NaTType"),
        lambda value: (value is _pandas().NA,),
        lambda is_na: _pandas().NA if is_na else _pandas().NaT,
    ),
)
