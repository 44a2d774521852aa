"""The mutable parts of Python objects, each of which can be read and put back."""

from __future__ import annotations

import collections
import contextlib
import functools
import operator
import pickle
import random
import sys
import types
from collections.abc import Iterator
from typing import Any, Callable, TypeVar

import torch

from ..capture.ownership import is_users_module

Content = tuple[list[Any], list[Any]]  # Keys and values. A sequence has no keys.
T = TypeVar("T")
MOST_ARRAY_BYTES = 1 << 24


class Holder:
    """This base is a list or a deque."""

    __slots__ = ("target",)
    has_attributes = False

    def __init__(self, target: Any) -> None:
        self.target = target

    def read(self) -> Content:
        return [], list(self.target)

    def write(self, content: Content) -> None:
        base = list if isinstance(self.target, list) else collections.deque
        base.clear(self.target)
        base.extend(self.target, content[1])

    def holds(self, content: Content) -> bool:
        keys, values = self.read()
        return (
            len(values) == len(content[1])
            and all(map(operator.is_, values, content[1]))
            and all(map(operator.is_, keys, content[0]))
        )


class Members(Holder):
    __slots__ = ()

    def read(self) -> Content:
        return list(self.target), [True] * len(self.target)

    def write(self, content: Content) -> None:
        set.clear(self.target)
        set.update(self.target, content[0])


class Items(Holder):
    """By the methods of the base class, since a subclass's may do anything."""

    __slots__ = ("base",)

    def __init__(self, target: Any) -> None:
        self.target = target
        self.base: Any = (
            collections.OrderedDict if isinstance(target, collections.OrderedDict) else dict
        )

    def read(self) -> Content:
        return list(self.base.keys(self.target)), list(self.base.values(self.target))

    def holds(self, content: Content) -> bool:
        return (
            len(content[1]) == self.base.__len__(self.target)
            and all(map(operator.is_, self.base.values(self.target), content[1]))
            and all(map(operator.is_, self.base.keys(self.target), content[0]))
        )

    def write(self, content: Content) -> None:
        base, (keys, values) = self.base, content
        now = list(base.keys(self.target))
        # Other threads may be reading, so it is emptied only if the order has changed.
        if all(map(operator.is_, now, keys)):
            for key in now[len(keys) :]:
                base.__delitem__(self.target, key)
        else:
            base.clear(self.target)
        for key, value in zip(keys, values):
            base.__setitem__(self.target, key, value)


class Attributes(Items):
    __slots__ = ()
    has_attributes = True


class Global(Holder):
    __slots__ = ("name",)
    has_attributes = True

    def __init__(self, namespace: dict[str, Any], name: str) -> None:
        self.target, self.name = namespace, name

    def read(self) -> Content:
        return ([self.name], [self.target[self.name]]) if self.name in self.target else ([], [])

    def write(self, content: Content) -> None:
        if content[0]:
            self.target[self.name] = content[1][0]
        else:
            self.target.pop(self.name, None)


class Fields(Holder):
    """Slots, a cell's content, or a function's defaults."""

    __slots__ = ("names",)
    has_attributes = True

    def __init__(self, target: Any, names: tuple[str, ...]) -> None:
        self.target, self.names = target, names

    def read(self) -> Content:
        found = {}
        for name in self.names:
            with contextlib.suppress(AttributeError, ValueError):  # It is not set.
                found[name] = object.__getattribute__(self.target, name)
        return list(found), list(found.values())

    def write(self, content: Content) -> None:
        for name in set(self.read()[0]) - set(content[0]):
            object.__delattr__(self.target, name)
        for name, value in zip(*content):
            object.__setattr__(self.target, name, value)


class ClassAttributes(Holder):
    __slots__ = ()
    has_attributes = True

    def read(self) -> Content:
        return list(vars(self.target)), list(vars(self.target).values())

    def write(self, content: Content) -> None:
        now = dict(vars(self.target))
        for name in now.keys() - set(content[0]):
            type.__delattr__(self.target, name)
        for name, value in zip(*content):
            if name not in now or now[name] is not value:
                type.__setattr__(self.target, name, value)


class PartialArguments(Holder):
    __slots__ = ()

    def read(self) -> Content:
        return [], [self.target.func, self.target.args, self.target.keywords]

    def write(self, content: Content) -> None:
        self.target.__setstate__((*content[1], vars(self.target)))


class Opaque(Holder):
    """What holds no Python objects, such as a generator of random numbers. Its content is bytes."""

    __slots__ = ("get", "put")

    def __init__(self, target: Any, get: Callable[[Any], Any], put: Callable[[Any, Any], Any]):
        self.target, self.get, self.put = target, get, put

    def read(self) -> Content:
        return [], [pickle.dumps(self.get(self.target))]

    def write(self, content: Content) -> None:
        self.put(self.target, pickle.loads(content[1][0]))

    def holds(self, content: Content) -> bool:
        return self.read() == content


def set_generator(generator: torch.Generator, state: list[int]) -> None:
    generator.set_state(torch.tensor(state, dtype=torch.uint8, device="cpu"))


def numpy_holders(value: Any) -> Iterator[Holder]:
    numpy = sys.modules["numpy"]
    if isinstance(value, numpy.ndarray):
        is_numeric = value.dtype.kind in "biufc"
        if is_numeric and value.flags.writeable and value.nbytes <= MOST_ARRAY_BYTES:
            yield Opaque(value, numpy.array, numpy.copyto)
    elif hasattr(value, "bit_generator"):
        state = operator.attrgetter("state")
        yield Opaque(value.bit_generator, state, lambda bits, old: setattr(bits, "state", old))
    elif hasattr(value, "set_state"):
        yield Opaque(value, type(value).get_state, type(value).set_state)


def by_type(function: Callable[[type], T]) -> Callable[[type], T]:
    """Caches it, within bounds: some programs make a class in each call."""
    return functools.lru_cache(maxsize=4096)(function)


@by_type
def makers_for(kind: type) -> list[Callable[[Any], Holder]] | None:
    """None for NumPy's types."""
    if str(kind.__module__).partition(".")[0] == "numpy":
        return None
    by_base: dict[Any, Callable[[Any], Holder]] = {
        (list, collections.deque): Holder,
        dict: Items,
        set: Members,
        functools.partial: PartialArguments,
        torch.Generator: lambda x: Opaque(x, lambda g: g.get_state().tolist(), set_generator),
        types.CellType: lambda x: Fields(x, ("cell_contents",)),
    }
    makers = [maker for base, maker in by_base.items() if issubclass(kind, base)]
    if issubclass(kind, random.Random) and not issubclass(kind, random.SystemRandom):
        return [lambda x: Opaque(x, random.Random.getstate, random.Random.setstate)]
    if kind.__dictoffset__ and kind is not collections.OrderedDict:
        makers.append(lambda x: Attributes(object.__getattribute__(x, "__dict__")))
    slots = tuple(
        name
        for base in kind.__mro__
        if "__slots__" in vars(base)
        for name, member in vars(base).items()
        if isinstance(member, types.MemberDescriptorType)
    )
    return [*makers, lambda x: Fields(x, slots)] if slots else makers


def holders_of(value: Any) -> list[Holder]:
    if isinstance(value, type):
        return [ClassAttributes(value)] if is_users_module(value.__module__) else []
    makers = makers_for(type(value))
    return list(numpy_holders(value)) if makers is None else [make(value) for make in makers]
