"""Lays out Python values, and the state that a function can reach. It only reads."""

from __future__ import annotations

import collections
import contextlib
import enum
import functools
import inspect
import itertools
import re
import types
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from ..capture.ownership import is_users_file, is_users_module
from ..internals.core import is_functorch_wrapped
from ..judging.results import Key, Results, Section, aspects_of, comparable, is_dense, with_aspects

MOST_ENTRIES, MOST_DEPTH = 5000, 12
# Of a longer container, the first and the last half of this many.
MOST_ITEMS = 64
MODULE_TABLES = ("_parameters", "_buffers", "_modules")
ATOMS = (type(None), bool, int, float, complex, str, bytes, torch.dtype, enum.Enum, range)
SEQUENCES = (list, tuple, collections.deque)
Members = Iterator[tuple[str, Any]]


def ends_of(items: Any) -> Iterator[tuple[int, Any]]:
    half = MOST_ITEMS // 2
    if len(items) <= MOST_ITEMS:
        return enumerate(list(items))
    last = zip(itertools.count(len(items) - 1, -1), itertools.islice(reversed(items), half))
    return itertools.chain(enumerate(list(itertools.islice(items, half))), list(last))


@functools.lru_cache(maxsize=4096)
def names_in(code: types.CodeType) -> tuple[str, ...]:
    inner = [names_in(part) for part in code.co_consts if isinstance(part, types.CodeType)]
    return tuple(dict.fromkeys(itertools.chain(code.co_names, *inner)))


def variables_of(function: types.FunctionType) -> Members:
    """Those of its closure and of its module that it names."""
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or ()):
        with contextlib.suppress(ValueError):  # It is not set yet.
            yield name, cell.cell_contents
    if is_users_file(function.__code__.co_filename):
        names = names_in(function.__code__)
        yield from (
            (name, function.__globals__[name]) for name in names if name in function.__globals__
        )


def attributes_of(value: Any) -> Members:
    """Private and libraries' bookkeeping is left out, since compiling may rightly change that."""
    members = dict(getattr(value, "__dict__", {}))
    if isinstance(value, nn.Module):
        for table in MODULE_TABLES:
            yield from members.get(table, {}).items()
    if is_users_module(type(value).__module__):
        yield from ((name, x) for name, x in members.items() if not name.startswith("_"))


def is_programs_own(kind: type) -> bool:
    """The methods of a package's class lead to all of that package, and to its bookkeeping."""
    is_local = kind.__module__ == "__main__" or "<locals>" in kind.__qualname__
    return is_local and is_users_module(kind.__module__)


def has_elements(tensor: Tensor) -> bool:
    """FSDP frees the storages of weights, and a CUDA graph marks those that it has used again."""
    try:
        return bool(tensor.untyped_storage().data_ptr()) or not tensor.numel()
    except RuntimeError:
        return False


def in_words(key: Any, position: int) -> str:
    is_simple = isinstance(key, ATOMS) or (
        isinstance(key, tuple) and all(isinstance(part, ATOMS) for part in key)
    )
    return repr(key)[:60] if is_simple else f"<key {position}>"


class Table:
    """`results` has an entry for each number, string and tensor, and one for each container."""

    def __init__(self, section: Section, sharers: Mapping[int, str] | None = None) -> None:
        self.section, self.sharers = section, sharers
        self.results: Results = {}
        self.seen: dict[int, Any] = {}

    def add(self, name: str, value: Any, *, follows_objects: bool, depth: int = 0) -> None:
        if len(self.results) >= MOST_ENTRIES or depth > MOST_DEPTH:
            return
        key = Key(self.section, name)
        if type(value).__module__ == "numpy" and hasattr(value, "dtype"):
            is_numeric = value.dtype.kind in "biufc"
            value = torch.tensor(value.copy(), device="cpu") if is_numeric else None
        if isinstance(value, Tensor):
            is_memory = self.section is Section.STATE and follows_objects
            self.add_tensor(key._replace(section=Section.MEMORY) if is_memory else key, value)
        elif isinstance(value, ATOMS):
            self.results[key] = comparable(value)
        elif isinstance(value, (set, frozenset)):
            items = sorted(in_words(item, 0) for item in value) if len(value) <= MOST_ITEMS else []
            self.results[key] = f"a set of {len(value)}: {', '.join(items)}"
        else:
            for path, member in self.members_of(key, value, follows_objects=follows_objects):
                self.add(path, member, follows_objects=follows_objects, depth=depth + 1)

    def add_tensor(self, key: Key, tensor: Tensor) -> None:
        if nn.parameter.is_lazy(tensor) or is_functorch_wrapped(tensor):
            return
        if is_dense(tensor) and not has_elements(tensor):
            return
        aspects = aspects_of(tensor, self.sharers) if key.section is Section.RESULT else {}
        # Compilers keep the strides of what is returned, but not of a cache inside that.
        if not re.fullmatch(r"result(\[\d+\])*", key.name):
            aspects.pop("strides", None)
        self.results |= with_aspects(key, tensor, aspects)

    def members_of(self, key: Key, value: Any, *, follows_objects: bool) -> Members:
        name = key.name
        if isinstance(value, SEQUENCES):
            self.results[key] = f"{len(value)} item{'s' * (len(value) != 1)}"
            yield from ((f"{name}[{i}]", item) for i, item in ends_of(value))
        elif isinstance(value, dict):
            items = {in_words(k, i): item for i, (k, item) in ends_of(dict.items(value))}
            self.results[key] = f"a dict of {len(value)}: {', '.join(items)}"
            yield from ((f"{name}[{k}]", item) for k, item in items.items())
        elif follows_objects and id(value) not in self.seen:
            self.seen[id(value)] = value
            yield from self.parts_of_object(name, value)
        elif not follows_objects:
            self.results[key] = "an object"

    def parts_of_object(self, name: str, value: Any) -> Members:
        if isinstance(value, torch._dynamo.OptimizedModule):
            yield name, value._orig_mod
        elif isinstance(value, torch.optim.Optimizer):
            for number, group in enumerate(value.param_groups):
                for i, weight in enumerate(group["params"]):
                    yield f"{name}.param_groups[{number}]['params'][{i}]", weight
        elif inspect.ismethod(value):
            yield from (("self", value.__self__), (name, value.__func__))
        elif inspect.isfunction(value):
            inner = inspect.unwrap(value)
            is_users = inspect.isfunction(inner) and is_users_file(inner.__code__.co_filename)
            if inspect.ismethod(inner):
                yield name, inner
            variables = variables_of(inner) if is_users else ()
            yield from ((variable, x) for variable, x in variables if not variable.startswith("_"))
        elif isinstance(value, type):
            for member, part in vars(value).items() if is_programs_own(value) else ():
                if inspect.isfunction(part) or not member.startswith("_"):
                    yield f"{value.__name__}.{member}", part
        elif not isinstance(value, types.ModuleType):
            for member, part in attributes_of(value):
                yield f"{name}[{member}]" if member.isdigit() else f"{name}.{member}", part
            kind = type(value)  # A scripted module's class raises when asked for its `forward`.
            yield (
                name,
                inspect.getattr_static(kind, "forward") if isinstance(value, nn.Module) else kind,
            )


def state_of(roots: Mapping[str, Any]) -> Results:
    """Tensors count as memory, and all else as state."""
    table = Table(Section.STATE)
    for name, root in roots.items():
        table.add(name, root, follows_objects=True)
    return table.results


def parameters_of(function: Any) -> list[str]:
    with contextlib.suppress(ValueError, TypeError):  # Built-in functions have no signature.
        listed = inspect.signature(function).parameters.values()
        return [each.name for each in listed if each.kind <= each.POSITIONAL_OR_KEYWORD]
    return []


def arguments_by_name(parameters: list[str], args: Any, kwargs: dict[str, Any]) -> dict[str, Any]:
    names = [*parameters, *(f"args[{i}]" for i in range(len(parameters), len(args)))]
    return {**dict(zip(names, args)), **kwargs}
