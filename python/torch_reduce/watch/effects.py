"""What a run returned and changed, as a flat table that can be compared with another run's."""

from __future__ import annotations

import enum
import pickle
import re
from collections.abc import Iterable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .call import Run
from .holders import Content, Holder, Items, Opaque, holders_of
from .state import ATOMS, Path, Sort, State, sort_of, spelled
from .tensors import is_dense, layout_of, parts_of, was_overwritten

# Notes that Dynamo leaves on the objects that it has seen.
DYNAMOS_NAMES = ("_dynamo", "_torchdynamo", "___", "_is_torch_compile", "capturable", "_warned_")


class Section(enum.Enum):
    """In the order in which differences count."""

    MEMORY, RESULT, STATE, GRADIENT = range(4)


class Key(NamedTuple):
    section: Section
    name: str
    aspect: str = ""  # Of a tensor, other than its values.
    number: int = 0  # Tells things of one name apart.
    part: str = ""  # Of a subclass with several inner tensors, such as `.scale`.

    @property
    def whole(self) -> Key:
        return self._replace(part="")


class Missing:
    def __repr__(self) -> str:
        return "missing"


MISSING = Missing()
Effects = dict[Key, Any]


def in_parts(effects: Effects) -> Effects:
    """With plain dense tensors in the place of all others."""
    parts = {}
    for key, value in effects.items():
        found = parts_of(value) if isinstance(value, Tensor) else {"": value}
        parts.update({key._replace(part=path): part for path, part in found.items()})
    return parts


def by_key(content: Content, run: Run, state: State) -> dict[Any, Any]:
    def label(position: int, key: Any) -> Any:
        real = run.real_ids.get(id(key), id(key))
        if type(key) in ATOMS or (isinstance(key, tuple) and set(map(type, key)) <= ATOMS):
            return key
        return spelled(state.paths[real]) + f" #{position}" if real in state.paths else position

    keys, values = content
    return dict(zip(map(label, range(len(keys)), keys), values) if keys else enumerate(values))


def is_dynamos(key: Any) -> bool:
    return isinstance(key, str) and key.startswith(DYNAMOS_NAMES)


class Changes:
    """The places that either of two runs has changed."""

    def __init__(self, state: State, compiled: Run, plain: Run) -> None:
        self.state = state
        self.entries: dict[int, dict[Any, None]] = {}
        self.rebound: set[int] = set()  # Tensors with another layout or other memory.
        self.regraded: set[int] = set()  # Leaves with another `.grad`.
        for run in (plain, compiled):
            for index, content in run.changes.items():
                if state.entries[index].is_compared:
                    old, new = (
                        by_key(state.content(index, run.start), run, state),
                        by_key(content, run, state),
                    )
                    keys = [
                        k for k in {**old, **new} if old.get(k, MISSING) is not new.get(k, MISSING)
                    ]
                    self.entries.setdefault(index, {}).update(dict.fromkeys(keys))
            for key, kept in state.tensors.items():
                tensor = run.tensors[key]
                if kept.layout is not None:
                    memory = run.memories[kept.layout[0]].untyped_storage()._cdata
                    if layout_of(tensor) != (memory, *kept.layout[1:]):
                        self.rebound.add(key)
                own = run.tensors.get(id(kept.grad))
                if tensor.is_leaf and tensor.grad is not kept.grad and tensor.grad is not own:
                    self.regraded.add(key)

    def effects_of(self, run: Run) -> Effects:
        state, table = self.state, Table(self.state, run)
        replaced = {state.tensors[key].memory for key in self.rebound}
        old_gradients = (state.tensors.get(id(state.tensors[key].grad)) for key in self.regraded)
        replaced |= {kept.memory for kept in old_gradients if kept}
        memory_keys = {memory: key for key, memory in state.memories.items()}
        for number, (key, kept) in enumerate(state.tensors.items()):
            tensor = run.tensors[key]
            if key in self.rebound:
                table.add_tensor(Key(Section.MEMORY, spelled(kept.path), "", number), tensor)
            elif kept.memory.is_written and kept.memory not in replaced:
                replaced.add(kept.memory)
                whole = run.memories[memory_keys[kept.memory]]
                is_whole = kept.layout is None or whole.numel() == tensor.numel()
                name = spelled(kept.path)
                table.effects[Key(Section.MEMORY, name, "", number)] = tensor if is_whole else whole
        table.add(Section.RESULT, (None, "result", True), run.result, 0)
        table.effects.update({Key(Section.STATE, name): x for name, x in run.modes.items()})
        for index, keys in self.entries.items():
            entry = state.entries[index]
            content = by_key(run.changes.get(index) or state.content(index, run.start), run, state)
            values = {key: content.get(key, MISSING) for key in keys}
            table.add_content(Section.STATE, entry.path, entry.holder, values.items(), index)
            table.add_order(Section.STATE, entry.path, entry.holder, content, index)
        for number, (key, kept) in enumerate(state.tensors.items()):
            if key in self.regraded:
                path = (kept.path, "grad", True)
                table.add(Section.GRADIENT, path, run.tensors[key].grad, number)
        return table.effects


class Table:
    def __init__(self, state: State, run: Run) -> None:
        self.state, self.run = state, run
        self.effects: Effects = {}
        self.seen: dict[int, Any] = {}
        self.sharers: dict[int, str] = {}

    def add(self, section: Section, path: Path, value: Any, number: int) -> None:
        key = Key(section, spelled(path), "", number)
        real = self.run.real_ids.get(id(value), id(value))
        sort = sort_of(type(value))
        if type(value).__module__ == "numpy" and hasattr(value, "dtype"):
            is_numeric = value.dtype.kind in "biufc"
            value = torch.tensor(value.copy(), device="cpu") if is_numeric else repr(value)
        if isinstance(value, Tensor):
            value = self.run.tensors.get(real, value)
            if not was_overwritten(value):
                self.add_tensor(key, value)
        elif isinstance(value, (float, complex)):
            # It is likely to come from a float32 tensor, and to round as that does.
            dtype = torch.float32 if isinstance(value, float) else torch.complex64
            self.effects[key] = torch.tensor(value, dtype=dtype, device="cpu")
        elif isinstance(value, str):
            # By its quotes, a report knows where the program's own text begins and ends.
            self.effects[key] = repr(value)
        elif type(value) in ATOMS or isinstance(value, (enum.Enum, Missing, int)):
            self.effects[key] = value
        elif isinstance(value, tuple):
            self.effects[key] = f"{len(value)} items"
            for index, item in enumerate(value):
                self.add(section, (path, index, False), item, number)
        elif sort not in (Sort.OBJECT, Sort.USERS_OBJECT) or isinstance(value, type):
            self.effects[key] = "an object"
        elif real in self.state.paths:
            self.effects[key] = f"the object {spelled(self.state.paths[real])}"
        else:
            self.effects[key] = f"a {type(value).__name__}"
            if id(value) not in self.seen:
                self.seen[id(value)] = value
                for holder in holders_of(value):
                    content = by_key(holder.read(), self.run, self.state)
                    self.add_content(section, path, holder, content.items(), number)
                    self.add_order(section, path, holder, content, number)

    def add_content(
        self, section: Section, path: Path, holder: Holder, items: Iterable[Any], number: int
    ) -> None:
        for name, value in items:
            if isinstance(holder, Opaque):
                state = pickle.loads(value)
                self.add(section, path, state if hasattr(state, "dtype") else hash(value), number)
            elif not is_dynamos(name):
                self.add(section, (path, name, holder.has_attributes), value, number)

    def add_order(
        self, section: Section, path: Path, holder: Holder, content: dict[Any, Any], number: int
    ) -> None:
        if type(holder) is Items:
            keys = [key for key in content if not is_dynamos(key)]
            self.effects[Key(section, f"the order of {spelled(path)}", "", number)] = keys

    def add_tensor(self, key: Key, tensor: Tensor) -> None:
        self.effects[key] = tensor
        if key.section is not Section.RESULT or not is_dense(tensor) or not tensor.numel():
            return
        if not self.sharers:
            for kept in reversed(self.state.tensors.values()):
                if kept.layout is not None:
                    memory = self.run.memories[kept.layout[0]].untyped_storage()._cdata
                    self.sharers[memory] = f"that of {spelled(kept.path)}"
        memory = self.sharers.get(tensor.untyped_storage()._cdata, "new memory")
        self.effects[key._replace(aspect="storage")] = memory
        # Inductor keeps the strides of what is returned, but not of a cache inside that.
        if not re.fullmatch(r"result(\[\d+\])*", key.name):
            return
        strides = [stride for stride, size in zip(tensor.stride(), tensor.shape) if size > 1]
        self.effects[key._replace(aspect="strides")] = strides
