"""Packs values into trees of plain data, and unpacks them on the other side.

A tree is an atom that msgpack can hold, or a list that starts with a tag. For example, `(1, "a")`
becomes `["tuple", [1, "a"]]`.

A mutable value, such as a list, an array or a table, gets a number when it first crosses, and is
written `["#", number]`. Each side then has a copy, called a mirror. While both sides hold it, each
payload carries its changes, so the two copies behave as one object. A view of an array is not
checked for changes if its base has crossed too.
"""

import contextlib
import operator
import sys
import threading
from collections import deque
from collections.abc import Iterable
from functools import cache
from types import FunctionType
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct

from nbjudge.errors import CannotCross
from nbjudge.model.assignment import MB
from nbjudge.wire.codecs import arrays, sparse, standard, symbolic, tables, views, zones
from nbjudge.wire.codecs.base import Codec, Container, Unsupported
from nbjudge.wire.codecs.instances import CourseClasses

DEEPEST = 200  # nesting of tuples and expressions; lists and instances have no such limit
LONG_LIST = 1000  # a list with more items is checked for changes in a quicker way
MOST_ITEMS = 10_000_000
LARGEST_ARRAY = 120 * MB
MOST_LOOSE_VIEWS = 16  # unused views that stay mirrored because their memory is still in use
# The time that an ordinary machine takes to check one value, one item or one byte for changes.
VALUE_SECONDS, ITEM_SECONDS, BYTE_SECONDS = 5e-6, 20e-9, 0.1e-9
_MODULES = (standard, arrays, sparse, tables, zones, symbolic)
CODECS: tuple[Codec | Container, ...] = tuple(c for module in _MODULES for c in module.CODECS)
Tree = Any
_ATOMS = frozenset({type(None), bool, int, float, str, bytes})
_CONSTANTS = {id(value): ["constant", n] for n, value in enumerate(standard.CONSTANTS)}
_USUAL = (list, dict, set, object, FunctionType, np.ndarray, np.float64, np.int64, np.bool_)
_encode = msgspec.msgpack.Encoder().encode
_UNUSED = 2  # the reference count of an object that only `Values.objects` holds


class Payload(Struct, array_like=True):
    value: Tree = None
    objects: list[tuple[int, Tree]] = []  # new, or changed since they last crossed
    forgotten: list[int] = []  # the numbers of objects that the sender no longer holds


@cache
def _library_codec(kind: type) -> Codec | Container | None:
    return next((codec for codec in CODECS if codec.accepts(kind)), None)


def _is_unchanged(container: Any, codec: Container, seen: list[Any]) -> bool:
    """Whether the container still holds exactly the objects in `seen`."""
    if type(container) is list and len(seen) > LONG_LIST:
        # `==` is ten times as fast as `is` on each item, but it misses a change from 1 to 1.0. So
        # we also check a sample with `is`.
        step = len(seen) // LONG_LIST
        with contextlib.suppress(Exception):  # `==` raises an error on two different arrays
            return container == seen and all(map(operator.is_, container[::step], seen[::step]))
    items = codec.items(container)
    return len(items) == len(seen) and all(map(operator.is_, items, seen))


class Values:
    """One side's numbered objects. A subclass decides how values without a codec cross."""

    def __init__(self, first_number: int) -> None:
        self.classes = CourseClasses()
        self.objects: dict[int, Any] = {}
        # In text, our folder's path is replaced by theirs.
        self.folders: tuple[str, str] | None = None
        # How many extra bytes may be sent so that views arrive with their bases.
        self.spare_bytes = 0
        self.effort = 0.0  # seconds spent on checking values; estimated from counts, not measured
        self._numbers: dict[int, int] = {}  # each object's number, by its id
        # By number: the codec, and the content when it last crossed. A view has no codec.
        self._mirrors: dict[int, tuple[Codec | Container | None, Any]] = {}
        # By number: an object to keep alive while the number is known.
        self._pinned: dict[int, Any] = {}
        self._windows: dict[int, int] = {}  # by a base's id: a view that crossed without it
        self._busy_thread: int | None = None
        self._last = first_number
        self._by_tag = {codec.tag: codec for codec in (*CODECS, *self.classes.codecs)}
        self._by_class: dict[type, Codec | Container | None] = {}
        self._outgoing: list[tuple[int, Tree]] = []
        self._unfilled: deque[tuple[int, Container, Any]] = deque()
        self._incoming: dict[int, Tree] = {}
        self._room = MOST_ITEMS
        for kind in _USUAL:  # Look these up now, in the server, so that each child need not.
            self.codec_for(kind)

    @property
    def is_busy(self) -> bool:
        """Whether this thread is packing or unpacking. If so, it cannot ask the other side."""
        return self._busy_thread is not None and self._busy_thread == threading.get_ident()

    def pack_other(self, value: Any, depth: int) -> Tree:
        raise NotImplementedError

    def unpack_other(self, number: int | None, tag: str, parts: list[Tree], depth: int) -> Any:
        raise NotImplementedError

    def codec_for(self, kind: type) -> Codec | Container | None:
        if kind not in self._by_class:
            own = (codec for codec in self.classes.codecs if codec.accepts(kind))
            self._by_class[kind] = _library_codec(kind) or next(own, None)
        return self._by_class[kind]

    def use_classes(self, in_cells: dict[str, type]) -> None:
        for kind in {*in_cells.values()} ^ {*self.classes.in_cells.values()}:
            self._by_class.pop(kind, None)
        self.classes.in_cells = in_cells

    def is_data(self, kind: type) -> bool:
        """Whether the class is one that crosses by value, and that a library defines."""
        is_known = kind in _ATOMS or kind is tuple or _library_codec(kind) is not None
        return is_known and not issubclass(kind, BaseException)

    def number_of(self, value: object) -> int | None:
        return self._numbers.get(id(value))

    def keep(self, value: object, number: int | None = None) -> int:
        if number is None:
            number = self._last = self._last + 2  # one side uses odd numbers, the other even
        self.objects[number], self._numbers[id(value)] = value, number
        return number

    def define(self, value: object, tree: Tree) -> Tree:
        """Number a value, and tell the other side what to make for it."""
        self._outgoing.append((self.keep(value), tree))
        return ["#", self._last]

    def mirror(self, value: object, codec: Container) -> Tree:
        """Number a container. Its items are packed later, so a linked list needs no recursion."""
        self._unfilled.append((self.keep(value), codec, None))
        return ["#", self._last]

    def pin(self, value: object) -> None:
        """Keep a numbered value until the other side has no more use for it."""
        self._pinned[self._numbers[id(value)]] = value

    # Sending

    def payload(self, box: list[Any], loose: Iterable[int] = (), copies: object = ()) -> Payload:
        """Pack the value in `box`, the `copies`, and all changes to mirrored values.

        The value comes in a list that we empty, so that the caller holds no reference to it. If
        nothing else holds it, it is forgotten at once. `copies` are never mirrored. `loose` are the
        numbers of further objects to forget if they are unused.
        """
        self._outgoing, self._room, before = [], MOST_ITEMS, self._last
        self._busy_thread = threading.get_ident()
        try:
            self._pack_changes()
            value = self.pack(box.pop(), 0)
            self._pack_containers()
            shared = self._last
            value = ["tuple", [value, self.pack(copies, 0)]]
            self._pack_containers()
        except Exception as error:
            self._unfilled.clear()
            for number in range(before + 2, self._last + 1, 2):
                self.forget(number)
            raise CannotCross(str(error) or type(error).__name__) from None
        finally:
            self._busy_thread = None
        forgotten = self._forget_unused(loose, shared)
        objects, self._outgoing = self._outgoing, []
        return Payload(value, objects, forgotten)

    def _forget_unused(self, loose: Iterable[int], last_shared: int) -> list[int]:
        forgotten, loose_views = [], []
        # A container comes before its items, and a view before its base, so one pass frees all.
        for number in [*loose, *self._mirrors]:
            is_copy = number > last_shared and number % 2 == last_shared % 2
            if not is_copy and sys.getrefcount(self.objects[number]) != _UNUSED:
                continue
            is_mirrored = not is_copy and number in self._mirrors and self._mirrors[number][0]
            if is_mirrored and views.shares_memory(self.objects[number]):
                loose_views.append(number)
            else:
                self.forget(number)
                forgotten.append(number)
        for number in loose_views[:-MOST_LOOSE_VIEWS]:
            self.forget(number)
            forgotten.append(number)
        return forgotten

    def _pack_changes(self) -> None:
        for number, (codec, seen) in list(self._mirrors.items()):
            if isinstance(codec, Container):
                items = len(seen) / 10 if codec.tag == "list" else len(seen)  # see `_is_unchanged`
                self.effort += VALUE_SECONDS / 5 + items * ITEM_SECONDS
                if not _is_unchanged(self.objects[number], codec, seen):
                    self._unfilled.append((number, codec, None))
            elif codec and (tree := self._current_tree(self.objects[number], codec)) != seen:
                self._mirrors[number] = codec, tree
                self._outgoing.append((number, tree))
        self._room = MOST_ITEMS

    def _current_tree(self, value: Any, codec: Codec) -> Tree:
        self._room = MOST_ITEMS
        is_closed = codec.tag == "stream" and value.closed
        return (
            self._mirrors[self._numbers[id(value)]][1] if is_closed else self._tree(value, codec, 0)
        )

    def _pack_containers(self) -> None:
        while self._unfilled:
            number, codec, _ = self._unfilled.popleft()
            value = self.objects[number]
            items = codec.items(value)
            self._mirrors[number] = codec, items
            tree = [codec.tag, self.pack(codec.head(value), 0), self._pack_all(items, 0)]
            self._outgoing.append((number, tree))

    def _pack_all(self, items: Any, depth: int, inside: bool = False) -> Tree:
        self._room -= len(items) + 1
        if self._room < 0 or depth > DEEPEST:
            raise ValueError("the value is too large, or too deeply nested")
        if len(items) > 8 and (kinds := set(map(type, items))) <= _ATOMS:
            self.effort += len(items) * ITEM_SECONDS
            has_constant = float in kinds and not _CONSTANTS.keys().isdisjoint(map(id, items))
            try:
                data = _encode(items)
                has_path = self.folders and self.folders[0].encode() in data
                if not (has_constant or has_path):
                    return msgspec.Raw(data)
            except (OverflowError, UnicodeEncodeError):
                pass  # a huge integer or a lone surrogate; `pack` has codecs for those
        return [self.pack(item, depth + 1, inside) for item in items]

    def pack(self, value: Any, depth: int, inside: bool = False) -> Tree:
        """`inside` is true for a part of another value, such as a table's column. Such an array is
        made only to be sent, so it gets no number."""
        kind = type(value)
        if kind is str:
            if self.folders:
                value = value.replace(*self.folders)
            if value.isascii() or value == value.encode(errors="ignore").decode():
                return value
        elif kind in _ATOMS and (kind is not int or value.bit_length() < 64):
            return _CONSTANTS.get(id(value), value)
        elif kind is tuple:
            return ["tuple", self._pack_all(value, depth, inside)]
        elif (number := self._numbers.get(id(value))) is not None:
            return ["#", number]
        elif id(value) in _CONSTANTS:
            return _CONSTANTS[id(value)]
        if not (codec := self.codec_for(kind)):
            return self.pack_other(value, depth)
        try:
            return self.pack_as(codec, value, depth, inside)
        except Unsupported:
            if inside:
                raise
            return self.pack_other(value, depth)

    def pack_as(self, codec: Codec | Container, value: Any, depth: int, inside: bool) -> Tree:
        if isinstance(codec, Container):
            return self.mirror(value, codec)
        if inside or not codec.refill:
            return self._tree(value, codec, depth)
        base = views.base_of(value)
        if base is not None and (known := self._known_base(value, base)) is not None:
            return self._as_view(value, known, depth)
        reference = self.define(value, tree := self._tree(value, codec, depth))
        self._mirrors[self._last] = codec, tree
        if base is not None:
            self._windows[id(base)] = self._last
        return reference

    def _tree(self, value: Any, codec: Codec, depth: int) -> Tree:
        size = value.size * max(value.itemsize, 1) if codec.tag == "array" else 0
        if size > LARGEST_ARRAY:
            raise ValueError(f"an array is over {LARGEST_ARRAY // MB} MB")
        items = len(value) if codec.visits_items else 0
        self.effort += VALUE_SECONDS + items * ITEM_SECONDS + size * BYTE_SECONDS
        return [codec.tag, self._pack_all(codec.parts(value), depth, inside=True)]

    def _known_base(self, view: Any, base: Any) -> Any:
        """Find an array that contains the view, and that the other side has or may be sent."""
        if id(base) in self._numbers:
            return base if views.fits(view, base) else None
        window = self.objects.get(self._windows.get(id(base), 0))
        if views.fits(view, window):
            return window
        if self.spare_bytes and views.fits(view, base):
            cost = max(base.nbytes - view.nbytes, 0)
            if cost < self.spare_bytes:
                self.spare_bytes -= cost
                return base
        return None

    def _as_view(self, value: Any, base: Any, depth: int) -> Tree:
        reference = self.define(value, tree := ["view"])
        self._mirrors[self._last], self._pinned[self._last] = (None, None), base
        tree.append(self._pack_all((base, *views.place(value, base)), depth))
        return reference

    def forget(self, number: int) -> None:
        self._mirrors.pop(number, None)
        self._pinned.pop(number, None)
        if number in self.objects:
            self._numbers.pop(id(self.objects.pop(number)), None)

    # Receiving

    def open(self, payload: Payload) -> tuple[Any, Any]:
        self._incoming, self._busy_thread = dict(payload.objects), threading.get_ident()
        try:
            numbers = list(self._incoming)
            for number in numbers:
                self._resolve(number, 0)
            for number, container, items in sorted(self._unfilled, key=lambda job: job[1].hashes):
                container.fill(self.objects[number], self._unpack_all(items, 0))
            value, copies = self.unpack(payload.value, 0)
            for number in payload.forgotten:
                self.forget(number)
            for number in filter(self._mirrors.__contains__, numbers):
                codec, held = self._mirrors[number][0], self.objects[number]
                if isinstance(codec, Container):
                    self._mirrors[number] = codec, codec.items(held)
                elif codec:
                    self._mirrors[number] = codec, self._current_tree(held, codec)
        except Exception as error:  # the sender chose the parts, so any error is possible
            raise CannotCross(f"it cannot be rebuilt ({type(error).__name__}: {error})") from None
        finally:
            self._incoming, self._busy_thread = {}, None
            self._unfilled.clear()
        return value, copies

    def _resolve(self, number: int, depth: int) -> Any:
        if number in self._incoming:
            tag, *parts = self._incoming.pop(number)
            if number in self.objects:
                self._update(number, tag, parts)
            elif number % 2 == self._last % 2:
                raise ValueError("a new object has a number that only this side may give")
            else:
                self._create(number, tag, parts, depth + 1)
        return self.objects[number]

    def _update(self, number: int, tag: str, parts: list[Tree]) -> None:
        codec = self._mirrors[number][0]
        if isinstance(codec, Container):
            self._unfilled.append((number, codec, parts[1]))
        elif codec and codec.refill and tag == codec.tag:
            codec.refill(self.objects[number], self.unpack([tag, *parts], 0))

    def _create(self, number: int, tag: str, parts: list[Tree], depth: int) -> None:
        codec = self._by_tag.get(tag)
        if isinstance(codec, Container):
            value = self.make_empty(codec, self.unpack(parts[0], depth))
            self._unfilled.append((number, codec, parts[1]))
        elif tag == "view":
            self._mirrors[number] = None, None
            base, *place = self._unpack_all(parts[0], depth)
            value, self._pinned[number] = views.build(base, *place), base
        elif codec:
            value = self.unpack([tag, *parts], depth)
        else:
            value = self.unpack_other(number, tag, parts, depth)
        if codec:
            self._mirrors[number] = codec, None
        self.keep(value, number)

    def make_empty(self, codec: Container, head: Any) -> Any:
        return codec.empty(head)

    def _unpack_all(self, trees: Tree, depth: int) -> list[Any]:
        if type(trees) is not list:
            raise TypeError("not a list of items")
        if set(map(type, trees)) <= _ATOMS:
            return trees
        return [self.unpack(tree, depth + 1) for tree in trees]

    def unpack(self, tree: Tree, depth: int) -> Any:
        if type(tree) in _ATOMS:
            return tree
        if type(tree) is not list or depth > 2 * DEEPEST:
            raise ValueError("the value is in an unknown format")
        tag, *parts = tree
        if tag == "#":
            return self._resolve(parts[0], depth)
        if tag == "tuple":
            return tuple(self._unpack_all(parts[0], depth))
        if tag == "constant":
            return standard.CONSTANTS[parts[0]]
        if isinstance(codec := self._by_tag.get(tag), Codec):
            return codec.build(*self._unpack_all(parts[0], depth))
        return self.unpack_other(None, tag, parts, depth)
