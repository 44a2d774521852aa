"""The tensors that a call can reach, as they were before it, and twins of them to compute on."""

from __future__ import annotations

from typing import Any, Callable

import torch
from torch import Tensor

from ..common.tensor_files import fingerprint, same_bytes
from ..judging.floats import inner_tensors

# Gives the memory for a storage's twins: wider than it was, say, or moved a little.
Change = Callable[["Memory"], Tensor]


def is_dense(tensor: Tensor) -> bool:
    is_special = tensor.is_nested or tensor.is_quantized or tensor.is_meta
    is_wrapper = type(tensor).__torch_dispatch__ is not Tensor.__torch_dispatch__
    return tensor.layout == torch.strided and not is_special and not is_wrapper


def was_overwritten(tensor: Tensor) -> bool:
    """By a later run of the CUDA graph that made it."""
    try:
        if tensor.is_cuda and is_dense(tensor):
            tensor.untyped_storage().data_ptr()
    except RuntimeError:
        return True
    return False


def parts_of(tensor: Tensor) -> dict[str, Tensor]:
    """Its values as plain dense tensors, each under the attributes that lead to it."""
    tensor = tensor.detach()
    if is_dense(tensor):
        return {"": tensor.as_subclass(Tensor)}
    if tensor.is_meta:
        return {"": torch.empty(0, device="cpu")}
    if tensor.is_nested:  # Its inner tensors have gaps and caches, which are no part of its value.
        rows = tensor.unbind()
        shapes = torch.tensor([row.shape for row in rows], device="cpu")
        return {"": torch.cat([row.flatten() for row in rows]), ".shape": shapes}
    inner = inner_tensors(tensor)
    # One side may have waited for a collective, and so be rid of the wrapper around its result.
    if len(inner) == 1:
        return parts_of(*inner.values())
    if inner:
        return {f".{name}{path}": y for name, x in inner.items() for path, y in parts_of(x).items()}
    return {"": tensor.dequantize() if tensor.is_quantized else tensor.to_dense()}


class Memory:
    """One storage. A borrowed one is not copied, since earlier calls only read it."""

    def __init__(self, tensor: Tensor) -> None:
        self.real = tensor.detach()
        if is_dense(tensor):
            empty = torch.empty(0, dtype=tensor.dtype, device=tensor.device)
            self.real = empty.set_(tensor.untyped_storage())
        self.before = self.real
        self.is_written = not is_dense(tensor)
        self.parked: tuple[Tensor, object] | None = None  # A copy on the host, and a fingerprint.

    @property
    def is_borrowed(self) -> bool:
        return self.before is self.real

    def park(self) -> None:
        """Borrows it without knowing that it is only read, so that the GPU holds it once."""
        self.parked = self.real.to("cpu", copy=True), fingerprint(self.real)

    def unpark_if_written(self) -> bool:
        if self.parked is None or fingerprint(self.real) == self.parked[1]:
            return False
        self.unpark()
        return True

    def unpark(self) -> None:
        if self.parked is not None:
            self.before, self.parked = self.parked[0].to(self.real.device), None

    def differs_from(self, other: Tensor) -> bool:
        if other is self.real:
            return False
        ours, theirs = parts_of(self.real), parts_of(other)
        return ours.keys() != theirs.keys() or not all(same_bytes(ours[k], theirs[k]) for k in ours)


class Inner(torch.autograd.Function):
    """Makes a twin no leaf, so that it may be written, and hands its gradient to `anchor`."""

    @staticmethod
    def forward(context: Any, twin: Tensor, _anchor: Tensor) -> Tensor:
        context.mark_dirty(twin)
        return twin

    @staticmethod
    def backward(_context: Any, *gradients: Tensor) -> tuple[None, Tensor]:
        return None, gradients[0]


class Kept:
    """A tensor's form before the call."""

    def __init__(self, tensor: Tensor, memory: Memory, path: Any) -> None:
        self.tensor, self.memory, self.path = tensor, memory, path
        self.requires_grad, self.is_leaf = tensor.requires_grad, tensor.is_leaf
        self.grad = tensor.grad if self.is_leaf else None
        self.version = self.present_version()
        self.layout = layout_of(tensor)
        self.edge = (tensor.grad_fn, tensor.output_nr)

    def present_version(self) -> int:
        return 0 if self.tensor.is_inference() else self.tensor._version

    def alias(self, memory: Tensor) -> Tensor:
        if self.layout is None:
            return memory.detach()
        dtype = memory.dtype if self.tensor.dtype == self.memory.real.dtype else self.tensor.dtype
        alias = torch.empty(0, dtype=dtype, device=memory.device)
        alias.set_(memory.untyped_storage(), *self.layout[1:])
        torch._C._set_conj(alias, self.tensor.is_conj())
        torch._C._set_neg(alias, self.tensor.is_neg())
        kind = type(self.tensor)
        return alias if kind is Tensor else Tensor._make_subclass(kind, alias)

    def twin(self, memory: Tensor) -> tuple[Tensor, Tensor]:
        """The twin, and the leaf at which its gradient arrives."""
        with torch.inference_mode(self.tensor.is_inference()):
            twin = anchor = self.alias(memory).requires_grad_(self.requires_grad)
            if not self.is_leaf:
                twin = Inner.apply(self.alias(memory), anchor)
        vars(twin).update({**vars(self.tensor), **vars(twin)})
        return twin, anchor


def layout_of(tensor: Tensor) -> tuple[Any, ...] | None:
    if not is_dense(tensor):
        return None
    return tensor.untyped_storage()._cdata, tensor.storage_offset(), tensor.shape, tensor.stride()
