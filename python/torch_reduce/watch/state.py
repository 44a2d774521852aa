"""All that a call can reach and change: its arguments, closures, globals and their objects."""

from __future__ import annotations

import collections
import contextlib
import enum
import functools
import io
import itertools
import queue
import types
from collections.abc import Iterator
from typing import Any, Optional

import torch
from torch import Tensor

from ..capture.ownership import is_users_file, is_users_module
from .holders import Attributes, Content, Fields, Global, Holder, by_type, holders_of
from .tensors import Kept, Memory, is_dense, was_overwritten

# The parent's path, a key, and whether that is an attribute. Only what differs is spelled out.
Path = Optional[tuple[Any, Any, bool]]

ATOMS = {
    *(type(None), bool, int, float, complex, str, bytes, range, slice, type(...)),
    *(torch.dtype, torch.device, torch.Size, torch.layout, torch.memory_format),
}
# Machinery, whose state is not the program's.
FOREIGN = (
    *("threading", "_thread.lock", "_thread.RLock", "logging", "multiprocessing", "concurrent"),
    *("asyncio", "weakref", "_weakrefset", "typing", "inspect", "pathlib", "re", "_abc"),
    *("_pytest", "pluggy", "unittest", "tqdm", "triton", "sympy", "torch._ops", "torch._library"),
    *("torch._dynamo", "torch._inductor", "torch._subclasses", "torch._higher_order_ops"),
    *("torch.fx.graph.Graph", "torch.fx.node", "torch.fx.experimental", "torch.export"),
    *("torch.utils.data", "torch.utils._pytree", "torch.distributed", f"{__package__}"),
)
COPYABLE_ITERATORS: tuple[type, ...] = (
    type(iter([])),
    type(iter(())),
    type(iter(range(0))),
    itertools.count,
)
MODULE_PARTS = ("_modules", "_parameters", "_buffers")
TABLES = {dict, collections.OrderedDict, set}
MODULE_TABLES = set(vars(torch.nn.Module()))
MOST_ENTRIES, MOST_OBJECTS = 20_000, 500_000


class CannotCompare(BaseException):
    """The call is left out. No `except Exception` of the user's may swallow that."""


class Sort(enum.Enum):
    IGNORED, TENSOR, TUPLE, FUNCTION, METHOD, STREAM, OBJECT, USERS_OBJECT = range(8)


@by_type
def sort_of(kind: type) -> Sort:
    name = f"{kind.__module__}.{kind.__name__}."
    if issubclass(kind, torch.nn.Module):
        if any(base.__module__.startswith("torch.distributed.fsdp") for base in kind.__mro__):
            raise CannotCompare("a module sharded by FSDP cannot be run a second time")
    elif kind in ATOMS or name.startswith(tuple(f"{prefix}." for prefix in FOREIGN)):
        return Sort.TENSOR if issubclass(kind, Tensor) else Sort.IGNORED
    sorts: dict[Any, Sort] = {
        (enum.Enum, types.ModuleType): Sort.IGNORED,
        Tensor: Sort.TENSOR,
        tuple: Sort.TUPLE,
        types.FunctionType: Sort.FUNCTION,
        (types.MethodType, types.BuiltinMethodType, staticmethod, classmethod): Sort.METHOD,
        (property, functools.cached_property): Sort.METHOD,
        (io.IOBase, queue.Queue, queue.SimpleQueue): Sort.STREAM,
    }
    for bases, sort in sorts.items():
        if issubclass(kind, bases):
            return sort
    if hasattr(kind, "__next__") and not kind.__dictoffset__:
        return Sort.STREAM
    return Sort.USERS_OBJECT if is_users_module(kind.__module__) else Sort.OBJECT


@functools.lru_cache(maxsize=4096)
def names_in(code: types.CodeType) -> tuple[str, ...]:
    inner = [names_in(part) for part in code.co_consts if isinstance(part, types.CodeType)]
    return tuple(dict.fromkeys(itertools.chain(code.co_names, *inner)))


def spelled(path: Path) -> str:
    if path is None:
        return ""
    parent, key, is_attribute = path
    text = spelled(parent)
    if key in ("cell_contents", *MODULE_PARTS) if isinstance(key, str) else False:
        return text
    if is_attribute or (parent and isinstance(parent[1], str) and parent[1] in MODULE_PARTS):
        return f"{text}.{key}" if text else str(key)
    return f"{text}[{repr(key)[:60] if type(key) in ATOMS else f'<{type(key).__name__}>'}]"


class Entry:
    __slots__ = ("before", "holder", "is_compared", "path")

    def __init__(self, holder: Holder, path: Path, before: Content) -> None:
        self.holder, self.path, self.before = holder, path, before
        self.is_compared = True


class State:
    """Read before the call. Breadth first, so that each thing has its shortest name."""

    def __init__(self, roots: dict[str, Any]) -> None:
        self.entries: list[Entry] = []
        self.with_tensors: set[int] = set()  # Of the entries, those in which twins may stand.
        self.tensors: dict[int, Kept] = {}
        self.memories: dict[int, Memory] = {}
        self.streams: dict[int, Any] = {}  # With a copy for those that can be copied.
        self.paths: dict[int, Path] = {}
        # A module has a dozen, which get an entry only once something is put in.
        self.empty_tables: list[Any] = []
        self.empty_paths: list[Path] = []
        self.parallel: list[Any] = []
        self.alive: list[Any] = []  # So that no id is used again.
        self.globals: set[tuple[int, str]] = set()
        self.waiting: collections.deque[tuple[Any, Path]] = collections.deque()
        for name, root in roots.items():
            self.waiting.append((root, (None, name, True)))
        while self.waiting:
            value, path = self.waiting.popleft()
            if type(value) not in ATOMS and id(value) not in self.paths:
                self.visit(value, path)

    def visit(self, value: Any, path: Path) -> None:
        sort = sort_of(type(value))
        self.paths[id(value)] = path
        self.alive.append(value)
        if len(self.alive) > MOST_OBJECTS:
            raise CannotCompare(f"it can reach more than {MOST_OBJECTS} Python objects")
        if sort is Sort.OBJECT or sort is Sort.USERS_OBJECT:
            self.visit_object(value, path, is_users=sort is Sort.USERS_OBJECT)
        elif sort is Sort.TENSOR:
            self.visit_tensor(value, path)
        elif sort is Sort.TUPLE:
            self.waiting += [(x, (path, i, False)) for i, x in enumerate(value[:MOST_ENTRIES])]
        elif sort is Sort.FUNCTION:
            self.visit_function(value, path)
        elif sort is Sort.METHOD:
            parts = ("__self__", "__func__", "fget", "fset", "func")
            self.waiting += [(getattr(value, part, None), path) for part in parts]
        elif sort is Sort.STREAM:
            is_copyable = isinstance(value, COPYABLE_ITERATORS)
            self.streams[id(value)] = None
            with contextlib.suppress(TypeError):
                self.streams[id(value)] = value.__reduce__() if is_copyable else None

    def visit_object(self, value: Any, path: Path, *, is_users: bool) -> None:
        is_parallel = isinstance(value, torch.nn.parallel.DistributedDataParallel)
        for holder in holders_of(value):
            # Its own bookkeeping is left out of the plain run.
            self.add(holder, path).is_compared = not is_parallel
        if is_parallel:
            self.parallel.append(value)
        if is_users or (isinstance(value, type) and is_users_module(value.__module__)):
            classes = (value if isinstance(value, type) else type(value)).__mro__
            self.waiting += [(base, (None, base.__name__, True)) for base in classes]

    def add(self, holder: Holder, path: Path) -> Entry:
        keys, values = content = holder.read()
        entry = Entry(holder, path, content)
        if values and len(values) <= MOST_ENTRIES:
            is_attribute = holder.has_attributes
            for key, value in zip(keys or itertools.count(), values):
                kind = type(value)
                if kind in TABLES and not value and key in MODULE_TABLES:
                    self.empty_tables.append(value)
                    self.empty_paths.append((path, key, is_attribute))
                elif kind not in ATOMS:
                    self.waiting.append((value, (path, key, is_attribute)))
                    if sort_of(kind) in REPLACEABLE:
                        self.with_tensors.add(len(self.entries))
            for key in () if is_attribute else keys:
                if isinstance(key, Tensor):
                    self.waiting.append((key, path))
                    self.with_tensors.add(len(self.entries))
        self.entries.append(entry)
        return entry

    def visit_tensor(self, tensor: Tensor, path: Path) -> None:
        if torch.nn.parameter.is_lazy(tensor):
            raise CannotCompare("a lazy module gets its weights in this call")
        if was_overwritten(tensor):
            return
        key = tensor.untyped_storage()._cdata if is_dense(tensor) else id(tensor)
        if key not in self.memories:
            self.memories[key] = Memory(tensor)
        kept = self.tensors[id(tensor)] = Kept(tensor, self.memories[key], path)
        self.waiting.append((kept.grad, (path, "grad", True)))

    def visit_function(self, function: types.FunctionType, path: Path) -> None:
        code = function.__code__
        is_users = is_users_file(code.co_filename)
        for name, cell in zip(code.co_freevars, function.__closure__ or ()):
            self.waiting.append((cell, (None, name, True) if is_users else path))
        if not is_users:
            return
        self.add(Fields(function, ("__defaults__", "__kwdefaults__")), path)
        self.add(Attributes(vars(function)), path)
        names = names_in(code)
        namespaces = [function.__globals__]
        for namespace in namespaces:
            for name in names:
                if (id(namespace), name) not in self.globals:
                    self.globals.add((id(namespace), name))
                    self.add(Global(namespace, name), None)
                module = namespace.get(name)
                is_own = isinstance(module, types.ModuleType) and is_users_module(module.__name__)
                if is_own and not any(vars(module) is known for known in namespaces):
                    namespaces.append(vars(module))

    def content(self, index: int, replaced: dict[int, Content]) -> Content:
        return replaced.get(index) or self.entries[index].before

    def changes(self, since: dict[int, Content]) -> dict[int, Content]:
        """The present content of each entry that is not as in `since`, or else as at first."""
        if any(self.empty_tables):
            for table, path in zip(self.empty_tables, self.empty_paths):
                if table and id(table) not in self.paths:
                    self.paths[id(table)] = path
                    self.entries += [Entry(part, path, ([], [])) for part in holders_of(table)]
        return {
            index: entry.holder.read()
            for index, entry in enumerate(self.entries)
            if not entry.holder.holds(since.get(index) or entry.before)
        }

    @contextlib.contextmanager
    def holding(self, replaced: dict[int, Content]) -> Iterator[dict[int, Content]]:
        """Inside, the objects are as at first, but for these. It yields what will have changed."""
        outside = self.changes(replaced)
        changes: dict[int, Content] = {}
        try:
            for index in outside:
                self.entries[index].holder.write(self.content(index, replaced))
            yield changes
        finally:
            changes.update(self.changes(replaced))
            for index in {*outside, *changes}:
                content = outside.get(index) or self.content(index, replaced)
                self.entries[index].holder.write(content)


REPLACEABLE = (Sort.TENSOR, Sort.TUPLE, Sort.STREAM)
