"""Runs one rank's graph without the others, as though each of them held this rank's data."""

from __future__ import annotations

from typing import Any, Callable

import torch
from torch import Tensor

from ..common.errors import Unusable
from ..internals.core import TorchDispatchMode, process_group, tree_leaves

FUNCTIONAL = ("_c10d_functional", "_dtensor")
# Any other op may talk to the other ranks unseen.
LOCAL = {
    *("aten", "prim", "prims", "inductor", "inductor_prims", "rngprims", "debugprims", "profiler"),
    *("mkl", "mkldnn", "onednn", "quantized", "_quantized", "device_mesh"),
}
# No mode sees the body of a higher-order op. Those of these hold no collective.
LOCAL_HIGHER_ORDER = ("flex_attention", "flex_attention_backward", "_rng_state")


def all_reduce(x: Tensor, reduction: Any, group: Any, *_: Any) -> Tensor:
    if reduction not in ("sum", "avg", "min", "max"):
        raise Unusable(f"it reduces over the ranks with {reduction}")
    return x * (process_group(group).size() if reduction == "sum" else 1)


def all_gather(x: Tensor, ranks: int, *_: Any) -> Tensor:
    return torch.cat([x] * ranks)


def reduce_scatter(x: Tensor, reduction: Any, ranks: int, group: Any, *_: Any) -> Tensor:
    return all_reduce(x.chunk(ranks)[process_group(group).rank()], reduction, group).contiguous()


def all_to_all(x: Tensor, received: list[int], sent: list[int], group: Any, *_: Any) -> Tensor:
    if len({*received, *sent}) > 1:
        raise Unusable("it sends parts of different sizes to the other ranks")
    return change_shard_dim(x, 0, 0, group)


def change_shard_dim(x: Tensor, gathered: int, sharded: int, name: Any) -> Tensor:
    group = process_group(name)
    return torch.cat([x.chunk(group.size(), sharded)[group.rank()]] * group.size(), gathered)


STAND_INS: dict[str, Callable[..., Tensor]] = {
    "all_reduce": all_reduce,
    "all_gather_into_tensor": all_gather,
    "reduce_scatter_tensor": reduce_scatter,
    "all_to_all_single": all_to_all,
    "shard_dim_alltoall": change_shard_dim,
    "broadcast": lambda x, *_: x.clone(),
}
PASSING = ("wait_tensor", "wait_tensors", "_wrap_tensor_autograd")


class LocalCollectives(TorchDispatchMode):
    """Nothing under it communicates. It raises Unusable at an op that could."""

    supports_higher_order_operators = True

    def __init__(self, *, trusts_custom_ops: bool = False) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.trusts_custom_ops = trusts_custom_ops
        self.has_met_collective = False

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if any(hasattr(kind, "__tensor_flatten__") for kind in types):
            return NotImplemented  # The subclass comes back with ops on its inner tensors.
        kwargs = kwargs or {}
        if func.namespace in FUNCTIONAL:
            return self.stand_in(func.overloadpacket.__name__, args, kwargs.get("out"))
        is_trusted = self.trusts_custom_ops and func.namespace not in ("c10d", "symm_mem")
        is_trusted |= func.namespace == "higher_order" and func.name().endswith(LOCAL_HIGHER_ORDER)
        if func.namespace not in LOCAL and not is_trusted:
            raise Unusable(f"{func} may communicate with other ranks")
        return func(*args, **kwargs)

    def stand_in(self, name: str, args: Any, out: Tensor | None) -> Any:
        if name in PASSING:
            return args[0]
        self.has_met_collective = True
        function = STAND_INS.get(name.rstrip("_").removesuffix("_out").removesuffix("_coalesced"))
        if function is None:
            raise Unusable(f"its collective {name} cannot be run on one rank")
        tensors = tree_leaves(args[0])
        # Invented indices could lie out of bounds.
        if not all(x.is_floating_point() for x in tensors):
            raise Unusable("it exchanges integers with other ranks")
        results = [function(x, *args[1:]) for x in tensors]
        targets = tensors if name.endswith("_") else [out] if out is not None else []
        results = [x.copy_(y.view_as(x)) for x, y in zip(targets, results)] or results
        return results if "coalesced" in name else results[0]
