"""A function's input tensors as they were before its call, and clones of them to compute on."""

from __future__ import annotations

import functools
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any, Callable, NamedTuple

import torch
from torch import Tensor, nn

from ..common.tensor_files import fingerprint, is_bulky, same_bytes, whole_storage
from ..internals.core import is_functorch_wrapped, set_conj, set_neg, storage_key
from ..judging.floats import floats_of, inner_tensors
from ..judging.references import Change
from ..judging.results import Key, awaited, is_dense, memory_key, parts_of
from ..judging.rounding import LARGE_INPUT

# Below this, copying a storage for each call costs too little to think about.
LEAST_BYTES_TO_SHARE = 1 << 20
LEAST_BYTES_TO_PARK = 1 << 30


class CannotCompare(Exception):
    """With the reason, which follows "since"."""


def was_overwritten(tensor: Tensor) -> bool:
    """By a later run of the CUDA graph that made it."""
    try:
        if tensor.is_cuda and is_dense(tensor):
            tensor.untyped_storage().data_ptr()
    except RuntimeError:
        return True
    return False


def layout_of(tensor: Tensor) -> tuple[Any, ...] | None:
    if not is_dense(tensor):
        return None
    return storage_key(tensor), tensor.storage_offset(), tensor.shape, tensor.stride()


def version_of(tensor: Tensor) -> int:
    return 0 if tensor.is_inference() else tensor._version


def same_values(first: Tensor, second: Tensor) -> bool:
    ours, theirs = parts_of(first), parts_of(second)
    return ours.keys() == theirs.keys() and all(same_bytes(ours[k], theirs[k]) for k in ours)


@dataclass
class Usage:
    """What the earlier calls of a function did with its inputs."""

    written: set[Key] | None = None  # None until a call has shown it.
    storages: set[tuple[Key, int]] = field(default_factory=set)  # Of the latest call.
    needs_activations: bool = False  # It differentiates something itself.
    only_moves: dict[Any, bool] = field(default_factory=dict)


class Memory:
    """One storage. A borrowed one is not copied, since earlier calls only read it."""

    def __init__(self, tensor: Tensor, key: Key, *, holds_floats: bool) -> None:
        self.key, self.holds_floats = key, holds_floats
        self.real = self.before = whole_storage(tensor) if is_dense(tensor) else tensor.detach()
        self.bytes = self.real.nbytes if is_dense(tensor) else 0
        self.is_shared = False  # Replays use `before` itself, and not a clone.
        self.is_borrowed = False
        self.parked: tuple[Tensor, object] | None = None  # A copy on the host, and a fingerprint.
        # Of the inputs that lie in it. A reference to them would leave it to the collector.
        self.positions: set[int] = set()
        self.is_weight = True

    def park(self) -> None:
        """Borrows it without knowing that it is only read, so that the GPU holds it once."""
        self.parked = self.real.to("cpu", copy=True), fingerprint(self.real)
        self.is_borrowed = True

    def unpark_if_written(self) -> bool:
        if self.parked is None or fingerprint(self.real) == self.parked[1]:
            return False
        self.before, self.parked = self.parked[0].to(self.real.device), None
        self.is_borrowed = self.is_shared = False
        return True


Memories = dict[Memory, Tensor]


def view_of(memories: Memories, *, memory: Memory, form: tuple[Any, ...]) -> Tensor:
    kind, dtype, layout, is_conj, is_neg = form
    flat = memories[memory]
    if layout is None:
        return flat.detach()
    dtype = flat.dtype if dtype == memory.before.dtype else dtype
    view = torch.empty(0, dtype=dtype, device=flat.device).set_(flat.untyped_storage(), *layout[1:])
    set_conj(view, is_conj)
    set_neg(view, is_neg)
    return view if kind is Tensor else Tensor._make_subclass(kind, view)


class Inner(torch.autograd.Function):
    """Makes a clone no leaf, so that it may be written, and hands its gradient to `anchor`."""

    @staticmethod
    def forward(context: Any, clone: Tensor, _anchor: Tensor) -> Tensor:
        context.mark_dirty(clone)
        return clone

    @staticmethod
    def backward(_context: Any, *gradients: Tensor) -> tuple[None, Tensor]:
        return None, gradients[0]


class Input:
    """A tensor's form before the call."""

    build: Callable[[Memories], Tensor]

    def __init__(self, tensor: Tensor, name: str) -> None:
        self.name, self.elements = name, tensor.numel()
        self.requires_grad, self.is_leaf = tensor.requires_grad, tensor.is_leaf
        self.is_weight = self.is_leaf and (self.requires_grad or isinstance(tensor, nn.Parameter))
        self.layout, self.version = layout_of(tensor), version_of(tensor)
        self.attributes = dict(vars(tensor))
        # It shares the version, but keeps no autograd graph alive.
        self.alias: Tensor | None = tensor.detach() if is_dense(tensor) else None
        self.memories: list[Memory] = []

    @property
    def has_changed(self) -> bool:
        return self.alias is not None and version_of(self.alias) != self.version

    def clone(self, memories: Memories) -> tuple[Tensor, Tensor]:
        """With the leaf at which its gradient arrives."""
        clone = anchor = self.build(memories)
        if self.requires_grad:
            anchor.requires_grad_()
            clone = clone if self.is_leaf else Inner.apply(self.build(memories), anchor)
        vars(clone).update({**self.attributes, **vars(clone)})
        return clone, anchor


class Clones(NamedTuple):
    tensors: list[Tensor]
    anchors: list[Tensor]
    memories: Memories


class Snapshot:
    @torch.inference_mode(False)
    def __init__(
        self,
        tensors: Sequence[Tensor],
        names: Sequence[str],
        usage: Usage | None = None,
        *,
        borrows_only_weights: bool = False,
        is_kept_still: bool = False,
    ) -> None:
        """Without `usage`, it copies everything and never looks at the real tensors again.

        Tensors that the caller keeps still stand for their own copy, and are only read.
        """
        if any(map(is_functorch_wrapped, tensors)):
            raise CannotCompare("it runs under a transform of torch.func")
        self.usage = usage
        self.by_storage: dict[int, Memory] = {}
        self.inputs = [Input(awaited(tensor), name) for tensor, name in zip(tensors, names)]
        for position, (each, tensor) in enumerate(zip(self.inputs, tensors)):
            floats = {id(x) for x in floats_of(tensor)}
            each.build = self.builder(tensor, each, memory_key(position, each.name), floats)
        self.memories = list(self.by_storage.values())
        self.by_key = {memory.key: memory for memory in self.memories}
        written = usage.written if usage else None
        self.is_learning = usage is not None and written is None
        may_park = sum(memory.bytes for memory in self.memories) >= LEAST_BYTES_TO_PARK
        for storage, memory in self.by_storage.items():
            is_large = usage is not None and memory.bytes >= LEAST_BYTES_TO_SHARE
            memory.is_shared = is_large and memory.key not in (written or ())
            is_lasting = usage is not None and (memory.key, storage) in usage.storages
            may_borrow = memory.is_weight or (is_lasting and not borrows_only_weights)
            if memory.is_shared and written is not None and may_borrow:
                memory.is_borrowed = True
            elif memory.is_shared and written is None and may_park and is_bulky(memory.real):
                memory.park()
            elif not is_kept_still:
                memory.before = memory.real.clone()
        if usage:
            usage.storages = {(memory.key, key) for key, memory in self.by_storage.items()}

    def builder(
        self, tensor: Tensor, owner: Input, key: Key, floats: set[int]
    ) -> Callable[[Memories], Tensor]:
        """A subclass is put together from clones of its inner tensors, so it needs no op."""
        inner = {} if tensor.is_nested else inner_tensors(tensor)
        if inner:
            kind: Any = type(tensor)
            names, context = kind.__tensor_flatten__(tensor)
            rest = {name: getattr(tensor, name) for name in names if name not in inner}
            builders = {
                name: self.builder(x, owner, key._replace(name=f"{key.name}.{name}"), floats)
                for name, x in inner.items()
            }
            form = context, tensor.shape, tensor.stride()
            return lambda memories: kind.__tensor_unflatten__(
                {**rest, **{name: build(memories) for name, build in builders.items()}}, *form
            )
        if is_dense(tensor) and tensor.numel() and not tensor.untyped_storage().nbytes():
            raise CannotCompare(f"the storage of {owner.name} has been freed")
        storage = storage_key(tensor) if is_dense(tensor) else id(tensor)
        if storage not in self.by_storage:
            holds_floats = id(tensor) in floats or tensor.is_nested
            self.by_storage[storage] = Memory(tensor, key, holds_floats=holds_floats)
        memory = self.by_storage[storage]
        memory.positions.add(key.position)
        memory.is_weight &= owner.is_weight
        owner.memories.append(memory)
        bits = tensor.is_conj(), tensor.is_neg()
        return functools.partial(
            view_of, memory=memory, form=(type(tensor), tensor.dtype, layout_of(tensor), *bits)
        )

    @torch.inference_mode(False)
    def clones(self, change: Change | None = None, trained: Collection[int] = ()) -> Clones:
        memories = {}
        for memory in self.memories:
            is_large = memory.is_shared and memory.before.numel() > LARGE_INPUT
            is_spared = is_large and memory.positions.isdisjoint(trained)
            flat = memory.before
            if change and memory.holds_floats and not (change.spares_large and is_spared):
                flat = change.function(flat)
            memories[memory] = (
                flat if memory.is_shared or flat is not memory.before else flat.clone()
            )
        with torch.enable_grad():
            pairs = [each.clone(memories) for each in self.inputs]
        return Clones([pair[0] for pair in pairs], [pair[1] for pair in pairs], memories)

    def note_real_run(self) -> None:
        """Raises CannotCompare."""
        for memory in self.memories:
            if was_overwritten(memory.real):
                continue
            if memory.parked is not None:
                memory.unpark_if_written()
            elif memory.is_borrowed and any(self.inputs[i].has_changed for i in memory.positions):
                assert self.usage is not None
                self.usage.written = None
                raise CannotCompare("it wrote to a large tensor that its earlier runs only read")
            elif memory.is_shared and self.is_learning:
                memory.is_shared = same_values(memory.real, memory.before)

    def note_first_replay(self, clones: Clones, versions: Sequence[int]) -> bool:
        """Learns what the function writes. False if that replay was undone, and must be redone."""
        if self.usage is None or not self.is_learning:
            return True
        bumped = {i for i, clone in enumerate(clones.tensors) if version_of(clone) != versions[i]}
        written, stands = self.usage.written or set(), True
        for memory in self.memories:
            if memory.unpark_if_written():  # It is the program's own memory.
                memory.real.copy_(memory.before)
                written.add(memory.key)
                stands = False
            pristine = memory.real if memory.is_shared else memory.before
            is_same = memory.is_borrowed or same_values(pristine, clones.memories[memory])
            if not is_same or not bumped.isdisjoint(memory.positions):
                written.add(memory.key)
            if memory.key in written and memory.is_shared:
                memory.before, memory.is_shared, memory.is_borrowed = pristine.clone(), False, False
        self.usage.written = written
        return stands

    def let_go(self) -> None:
        """Until its backward pass, it keeps neither copies of weights nor other real memory."""
        self.is_learning = False
        written = self.usage.written if self.usage else None
        for memory in self.memories:
            if written is not None and memory.is_weight and memory.key not in written:
                memory.before, memory.is_borrowed = memory.real, True
            memory.real, memory.parked = memory.before, None
        for each in self.inputs:
            if not any(memory.is_borrowed for memory in each.memories):
                each.alias = None

    def is_intact(self) -> bool:
        """Whether what it has borrowed is as it was. Raises CannotCompare if that is gone."""
        for memory in self.memories:
            if memory.is_borrowed and memory.before.untyped_storage().nbytes() < memory.bytes:
                raise CannotCompare(f"{memory.key.name} was freed before its backward pass ended")
        return not any(each.has_changed for each in self.inputs)
