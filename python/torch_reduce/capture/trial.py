"""A quick comparison in the user's own process. It only says whether to take a closer look."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Callable

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from .encoding import require_dense
from .recorder import tensors_in

# A gap this many times the tolerance, and the noise that the reducer measured, is no rounding.
FAR = 100


def copied(arguments: Any) -> Any:
    """With the same layouts, and sharing memory in the same way."""
    storages: dict[int, Any] = {}

    def copy(tensor: Tensor) -> Tensor:
        require_dense(tensor)
        storage = tensor.untyped_storage()
        if storage._cdata not in storages:
            storages[storage._cdata] = storage.clone()
        twin = torch.empty(0, dtype=tensor.dtype, device=tensor.device)
        twin.set_(storages[storage._cdata], tensor.storage_offset(), tensor.shape, tensor.stride())
        twin.requires_grad_(tensor.requires_grad)
        # A model may write to what is no leaf.
        is_whole = twin.numel() * twin.element_size() == storage.nbytes()
        return twin.clone() if tensor.grad_fn is not None and is_whole else twin

    with torch.enable_grad():
        return tree_map_only(Tensor, copy, arguments)


@contextlib.contextmanager
def undone(module: object) -> Iterator[None]:
    """Afterwards the module's buffers, the grad mode and the random streams are as before."""
    buffers = list(module.buffers()) if isinstance(module, torch.nn.Module) else []
    saved = [buffer.detach().clone() for buffer in buffers]
    gpus = [torch.cuda.current_device()] if torch.cuda.is_initialized() else []
    try:
        with torch.random.fork_rng(gpus), torch.set_grad_enabled(torch.is_grad_enabled()):
            yield
    finally:
        for buffer, before in zip(buffers, saved):
            buffer.data.copy_(before)


def observe(
    function: Callable[..., Any], module: object, args: Sequence[Any], *, gradients: bool
) -> list[Tensor]:
    """The outputs, the arguments afterwards and the gradients of a call on copies."""
    args = copied(list(args))
    weights = list(module.parameters()) if isinstance(module, torch.nn.Module) else []
    with undone(module):
        torch.manual_seed(0)
        outputs = tensors_in(function(*args))
        seen = [tensor.detach().clone() for tensor in outputs] + tensors_in(args)
        roots = [output for output in outputs if output.requires_grad]
        leaves = [leaf for leaf in tensors_in(args) + weights if leaf.requires_grad]
        if gradients and roots and leaves:
            torch.manual_seed(0)
            seeds = [torch.randn(root.shape, device="cpu").to(root) for root in roots]
            seen += torch.autograd.grad(roots, leaves, seeds, materialize_grads=True)
    return [tensor.detach() for tensor in seen]


@dataclass
class Gap:
    absolute: float = 0
    tolerances: float = 0  # In units of what the dtype makes unremarkable.

    @classmethod
    def between(cls, expected: list[Tensor], actual: list[Tensor]) -> Gap:
        if [(t.shape, t.dtype) for t in expected] != [(t.shape, t.dtype) for t in actual]:
            return cls(math.inf, math.inf)
        gap = cls()
        for want, got in zip(expected, actual):
            if want.element_size() > 1 and torch.equal(want, got):
                continue
            wide = torch.cdouble if want.is_complex() else torch.double
            a, b = want.to(wide), got.to(wide)
            apart = (a - b).abs().nan_to_num(math.inf, math.inf)
            apart[(a == b) | (a.isnan() & b.isnan())] = 0
            if not apart.any():
                continue
            scale = a.abs().nan_to_num(0, 0, 0)
            relative = 1e-2 if want.element_size() < 4 else 1e-4
            is_exact = not want.is_floating_point() and not want.is_complex()
            unit = 1 / (2 * FAR) if is_exact else (scale + scale.mean()) * relative + 1e-6
            gap.absolute = max(gap.absolute, apart.max().item())
            gap.tolerances = max(gap.tolerances, (apart / unit).max().item())
        return gap

    def contradicts(self, verdict: dict[str, Any]) -> bool:
        """Whether this is far more than the reducer saw when it checked the capture."""
        if "run to run" in verdict["message"]:
            return False
        return self.tolerances > FAR and self.absolute > FAR * verdict["errors"]["difference"]
