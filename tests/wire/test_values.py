"""Data keeps its types on the way, and the judge survives whatever a student's process sends."""

import collections
import contextlib
import copy
import datetime as dt
import fractions
import pathlib
import random
import socket
import sys
import zoneinfo

import msgspec
import numpy as np
import pandas as pd
import pytest
import sympy
from dateutil import relativedelta, tz
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from scipy import sparse

from nbjudge.errors import Broken, CannotCross
from nbjudge.judge.handles import is_handle
from nbjudge.judge.values import JudgeValues
from nbjudge.runner.values import StudentValues
from nbjudge.wire.channel import Channel
from nbjudge.wire.codecs import views
from nbjudge.wire.messages import REPLY, Ran
from nbjudge.wire.peer import PACKET
from nbjudge.wire.values import CODECS, Payload

KEYS = st.none() | st.booleans() | st.integers() | st.text(st.characters()) | st.binary()
LEAVES = st.one_of(
    KEYS,
    st.floats(),
    st.complex_numbers(),
    st.fractions(),
    st.decimals(allow_nan=False),
    st.datetimes() | st.dates() | st.times() | st.timedeltas(),
    arrays.arrays(
        arrays.scalar_dtypes() | arrays.array_dtypes() | arrays.unicode_string_dtypes(),
        arrays.array_shapes(min_dims=0, min_side=0, max_side=3),
    ),
    arrays.from_dtype(np.dtype("float32")),
)
VALUES = st.recursive(
    LEAVES, lambda v: st.lists(v) | st.tuples(v, v) | st.dictionaries(KEYS, v), max_leaves=8
)
DAYS = pd.date_range("2027-03-27", periods=3, tz="Europe/Berlin", name="day")
TABLE = pd.DataFrame(
    {
        "text": ["a", None, "a"],
        "nullable": pd.array(["a", None, "b"], "string"),
        "objects": pd.Series([[1], "b", None], dtype=object).to_numpy(),
        "whole": pd.array([1, None, 3], "Int8"),
        "flag": pd.array([True, None, False]),
        "bins": pd.cut([1, 5, 9], 2),
        "zoned": DAYS,
        "month": pd.period_range("2027-01", periods=3, freq="M"),
        "lapse": pd.to_timedelta([1, None, 3], unit="s"),
        "thin": pd.arrays.SparseArray([0, 0, 1]),
    },
    index=DAYS,
)
X = sympy.Symbol("x", positive=True)
LIBRARY_VALUES = [
    TABLE,
    TABLE.iloc[:0],
    TABLE.set_index(["text", "whole"]),
    TABLE.text.value_counts(),
    TABLE.text.unique(),
    TABLE.dtypes,
    pd.DataFrame(np.eye(2), columns=[["a", "a"], [1, 1]]),
    pd.DataFrame({"a": ["x"]}, dtype=object),
    pd.DataFrame(),
    pd.Series([1.5], name=("a", 1)),
    (
        DAYS[0],
        pd.NaT,
        pd.NA,
        pd.Timedelta(1),
        pd.Period("2027Q1"),
        pd.Interval(0, 1),
        pd.RangeIndex(2, 9, 3),
    ),
    (np.array(["a", 1, None], object), np.asfortranarray(np.eye(2)), np.dtype("f4"), np.str_("a")),
    (np.ma.masked_equal([1, 2], 1), np.random.default_rng(1).bit_generator.state),
    (sparse.eye(3, format="csr"), sparse.coo_array(np.eye(2)), sparse.lil_matrix((2, 2))),
    sympy.Integral(sympy.sin(X) / X, (X, 0, sympy.oo)) + sympy.Float(0.1) * sympy.pi * sympy.I,
    (sympy.Matrix([[X, 1]]), sympy.factor(2 * X + 2), sympy.Piecewise((X, X > 1), (0, True))),
    (sympy.Function("f")(X).diff(X), sympy.FiniteSet(1, X), sympy.Interval(0, 1), sympy.Poly(X**2)),
    (pathlib.PurePosixPath("a/b"), dt.datetime(2027, 1, 1, tzinfo=zoneinfo.ZoneInfo("Asia/Omsk"))),
    (collections.Counter("aab"), collections.deque([1], 2), collections.defaultdict(list, a=[1])),
    (range(3), slice(1), {1: 2}.items(), frozenset({1}), bytearray(b"a"), OSError(2, "No", "file")),
    (tz.gettz("Asia/Omsk"), tz.UTC, tz.tzoffset("A", 60), tz.tzstr("EST5EDT"), tz.tzlocal()),
    relativedelta.relativedelta(months=1, weekday=relativedelta.MO(2)),
    pd.Series(
        1, pd.date_range("2027", periods=2, freq=pd.DateOffset(months=1), tz="dateutil/Asia/Omsk")
    ),
    (pd.offsets.CustomBusinessDay(holidays=["2027-01-01"]), pd.offsets.BusinessHour(2)),
    np.array(["a", None], np.dtypes.StringDType(na_object=None)),
    (sparse.eye(3, format="dia"), sparse.eye(2, format="dok"), sparse.eye(2, format="bsr")),
]


class NoStudent:
    @property
    def operations(self):
        return self

    def can_be_asked(self):
        return False

    def attribute(self, target, name):
        raise AttributeError(name)

    def operate(self, *_):
        raise CannotCross


def sent(value):
    return msgspec.msgpack.encode(StudentValues(None).payload([value]))


def received(data):
    return JudgeValues(NoStudent(), ()).open(msgspec.msgpack.decode(data, type=Payload))[0]


def exactly(value):
    assert not is_handle(value)
    if isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
        return type(value), value.dtype, value.shape, value.tobytes(), value.flags.fnc
    if isinstance(value, list | tuple | dict) and not sparse.issparse(value):
        items = value.items() if isinstance(value, dict) else value
        return type(value), [exactly(item) for item in items]
    if isinstance(value, sympy.Basic):
        return sympy.srepr(value), value
    return type(value), repr(value.toarray() if sparse.issparse(value) else value)


@settings(max_examples=60)
@given(VALUES)
def test_plain_data_keeps_its_types_dtypes_and_nans(value):
    assert exactly(received(sent(value))) == exactly(value)


@pytest.mark.parametrize("number", range(len(LIBRARY_VALUES)))
def test_a_librarys_value_is_rebuilt_exactly(number):
    value = LIBRARY_VALUES[number]
    arrived = received(sent(value))
    assert exactly(arrived) == exactly(value)
    if isinstance(value, pd.DataFrame):
        pd.testing.assert_frame_equal(arrived, value, check_index_type=True, check_exact=True)
    elif isinstance(value, pd.Series):
        pd.testing.assert_series_equal(arrived, value, check_index_type=True)


def test_a_tensor_is_rebuilt_exactly():
    torch = pytest.importorskip("torch")
    weights = torch.nn.Parameter(torch.ones(2, 2))
    (weights * 3).sum().backward()
    for tensor in (
        weights,
        torch.eye(3).T[1:],
        torch.tensor(1),
        torch.empty(0),
        torch.ones(2).bfloat16(),
    ):
        arrived = received(sent(tensor))
        assert repr((arrived, arrived.grad, arrived.shape)) == repr(
            (tensor, tensor.grad, tensor.shape)
        )


def test_a_view_of_a_tensor_is_a_view_in_the_judge():
    torch = pytest.importorskip("torch")
    whole = torch.zeros(2, 3)
    arrived, column = received(sent((whole, whole.T[1])))
    column += 1
    assert arrived.tolist() == [[0, 1, 0]] * 2 and not column.is_contiguous()


def test_shared_parts_and_loops_stay_as_they_are():
    row, loop = [0], []
    loop.append(loop)
    rows, arrived = received(sent(([row, row], loop)))
    assert rows[0] is rows[1] and arrived[0] is arrived


def test_a_subclass_arrives_as_its_base_without_its_behaviour():
    class Agreeable(int):
        def __eq__(self, other):
            return True

    pair = collections.namedtuple("Pair", "a b")(Agreeable(1), fractions.Fraction(1, 2))
    arrived = received(sent(pair))
    assert not is_handle(arrived) and not hasattr(arrived, "a")
    assert arrived == (1, fractions.Fraction(1, 2)) and arrived[0] != 2
    assert exactly(copy.deepcopy(arrived)) == exactly((1, fractions.Fraction(1, 2)))


UNTIDY = sparse.csr_matrix(([1.0, 0, 2, 3], [2, 1, 0, 2], [0, 4, 4]), shape=(2, 3))


@pytest.mark.parametrize(
    "matrix",
    [
        UNTIDY,
        UNTIDY.T,
        UNTIDY.tocoo(),
        sparse.coo_array(np.eye(2)),
        sparse.csr_array((np.ones(1), np.array([1]), np.array([0, 1])), shape=(1, 2)),
        sparse.bsr_array((np.ones((2, 2, 2)), [1, 0], [0, 2]), shape=(2, 4)),
        sparse.dia_array((np.array([[1, 0, 3], [4, 5, 6]]), [1, -1]), shape=(3, 3)),
        sparse.dok_array(np.eye(2)[::-1]).T,
        UNTIDY.copy().tolil(),
    ],
    ids=lambda matrix: matrix.format,
)
def test_a_sparse_matrix_keeps_its_structure(matrix):
    names = "nnz has_sorted_indices has_canonical_format data indices indptr coords offsets rows"

    def structure(it):
        keys = np.array(list(it.keys())).tolist() if it.format == "dok" else None
        return repr([type(it), keys, *(getattr(it, name, None) for name in names.split())])

    assert structure(received(sent(matrix))) == structure(matrix)


@pytest.mark.parametrize(
    "damage", [{"indices": [2, 1, 0, 3]}, {"indices": [-1, 1, 0, 2]}, {"indptr": [0, 9, 0]}]
)
def test_a_sparse_matrix_that_points_outside_itself_is_refused(damage):
    matrix = UNTIDY.copy()
    vars(matrix).update({name: np.array(numbers, np.int32) for name, numbers in damage.items()})
    with pytest.raises(CannotCross):
        received(sent(matrix))


@pytest.mark.parametrize(
    "place",
    [
        (np.dtype("f8"), (3,), 0, (8,)),
        (np.dtype("f8"), (1,), -8, (8,)),
        (np.dtype("f8"), (2,), 0, (-8,)),
        (np.dtype("f8"), (5,), 0, (2**62,)),
        (np.dtype("O"), (1,), 0, (8,)),
    ],
)
def test_a_view_cannot_reach_past_the_part_that_was_shared(place):
    shared = np.arange(6.0)[2:4]
    assert views.build(shared, shared.dtype, (2,), 8, (-8,), True).tolist() == [3, 2]
    with pytest.raises((ValueError, TypeError)):
        views.build(shared, *place, True)


def test_a_zone_of_pytz_keeps_its_summer_time():
    pytz = pytest.importorskip("pytz")
    for zone in (
        pytz.timezone("Europe/Berlin"),
        pytz.timezone("EST"),
        pytz.utc,
        pytz.FixedOffset(90),
    ):
        moment = zone.localize(dt.datetime(2027, 7, 1))
        assert received(sent(moment)).tzinfo is moment.tzinfo


def test_a_table_keeps_its_notes():
    table = pd.DataFrame({"a": [1]}).set_flags(allows_duplicate_labels=False)
    table.attrs["units"] = {"a": "m"}
    for arrived in received(sent((table, table.a))):
        assert arrived.attrs == table.attrs and not arrived.flags.allows_duplicate_labels


def test_size_and_depth_are_capped():
    deep, wide = (), (0,) * 1000
    for _ in range(300):
        deep = (deep,)
    for value in (deep, ((wide,) * 1000,) * 1000, np.broadcast_to(0.0, (10**6, 10**6))):
        with pytest.raises(CannotCross):
            sent(value)


def damaged(tree, chance, spares):
    """With one node swapped for an awkward one, or for a node of any other value."""
    if isinstance(tree, list) and tree and chance.random() < 0.85:
        at = chance.randrange(len(tree))
        return [*tree[:at], damaged(tree[at], chance, spares), *tree[at + 1 :]]
    return chance.choice(spares)


def nodes(tree):
    yield tree
    for part in tree if isinstance(tree, list) else ():
        yield from nodes(part)


def test_a_damaged_value_gives_data_or_one_named_error_and_runs_no_code(tmp_path):
    planted = tmp_path / "planted"
    code = f"__import__('pathlib').Path({str(planted)!r}).touch()"
    awkward = [code, code.encode(), "|O", -1, 2**62, None, {"a": 1}, ["pickle", b"N."], ["#", 2]]
    awkward += [["data class", "os:system"], ["course class", "os", "system"], ["module", "os"]]
    trees = [msgspec.msgpack.decode(sent(value)) for value in LIBRARY_VALUES]
    spares = [*(node for tree in trees for node in nodes(tree)), *(codec.tag for codec in CODECS)]
    chance, fates = random.Random(0), collections.Counter()
    for _ in range(3000):
        tree = damaged(chance.choice(trees), chance, chance.choice([awkward, spares]))
        try:
            value = received(msgspec.msgpack.encode(tree))
        except (CannotCross, msgspec.ValidationError):
            fates["refused"] += 1
        else:
            fates["data"] += 1
            assert (
                not isinstance(value, type(sys))
                and not callable(value)
                or isinstance(value, sympy.Basic | relativedelta.weekday)
            )
    assert not planted.exists()
    assert min(fates["refused"], fates["data"]) > 100


@pytest.mark.parametrize(
    "tree",
    [
        ["array", [["tuple", [1]], b"\x01" * 8, "C", True, "|O"]],
        ["array", [["tuple", [1]], b"\x01" * 8, "C", True, '[["a", "|O"]]']],
        ["dateutil zone", ["tzfile", "/usr/share/zoneinfo/UTC"]],
        ["offset", ["__loader__", 1, False]],
        ["expression", ["node", "sympy.core.sympify", "sympify", "1"]],
        ["expression", ["symbol", "exec('1')", None, ["tuple", []]]],
        ["exception", ["eval", ["tuple", ["1"]], ["tuple", []], None]],
        ["legacy generator", ["MT19937", ["tuple", [0] * 624], 10**6, 0, 0.0]],
    ],
)
def test_pointers_and_code_are_refused(tree):
    with pytest.raises(CannotCross):
        received(msgspec.msgpack.encode([["tuple", [tree, None]]]))


@settings(max_examples=50)
@given(st.binary(max_size=64), st.booleans(), st.sampled_from([REPLY, PACKET]))
def test_any_bytes_on_the_channel_give_a_message_or_break_it(data, framed, decoder):
    ours, theirs = socket.socketpair()
    with ours, theirs:
        theirs.sendall(len(data).to_bytes(4) * framed + data)
        theirs.close()
        with contextlib.suppress(Broken):
            assert isinstance(Channel(ours, 1000).receive(decoder), msgspec.Struct)


def test_half_a_frame_does_not_block_the_reader():
    ours, theirs = socket.socketpair()
    with ours, theirs:
        ours.settimeout(0.01)
        body = msgspec.msgpack.encode(Ran(instructor_stderr="x"))
        channel = Channel(ours)
        theirs.sendall(len(body).to_bytes(4) + body[:2])
        assert [channel.advance(REPLY), channel.advance(REPLY)] == [None, None]
        theirs.sendall(body[2:])
        assert channel.advance(REPLY) == Ran(instructor_stderr="x")
