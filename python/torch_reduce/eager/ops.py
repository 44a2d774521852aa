"""What of an op's call is defined, and so can be compared."""

from __future__ import annotations

import functools
from typing import Any

import torch
from torch import Tensor

from ..judging.rounding import ALLOCATORS, aten_name

# They give or move memory, or tell of one device, and compute nothing.
WITHOUT_VALUES = {
    *ALLOCATORS,
    *("resize_", "resize_as_", "set_", "lift_fresh", "_unsafe_view", "_reshape_alias"),
    *("record_stream", "_pin_memory", "unsafe_split", "unsafe_chunk", "unsafe_split_with_sizes"),
    "_efficientzerotensor",
}
# The other results are positions among ties, or what one device keeps for its own backward.
ONLY_FIRST_RESULT = {
    *("sort", "topk", "mode", "median", "nanmedian", "kthvalue", "log_sigmoid_forward"),
    *("_embedding_bag", "_embedding_bag_forward_only", "_ctc_loss", "mkldnn_rnn_layer"),
    *("nll_loss_forward", "nll_loss2d_forward", "multilabel_margin_loss_forward"),
    *("native_batch_norm", "_native_batch_norm_legit", "_native_batch_norm_legit_no_training"),
    *("native_layer_norm", "native_group_norm", "_fused_rms_norm", "_weight_norm_interface"),
    *("_batch_norm_with_update", "_scaled_dot_product_flash_attention_for_cpu"),
    *("_linalg_det", "_linalg_solve_ex", "_linalg_eigh", "linalg_eigh", "linalg_lstsq"),
}
# Another device's kernel would misread that.
READ_WHAT_ITS_DEVICE_SAVED = {"log_sigmoid_backward"}
# Signs, pivots and orders are free in these, or values that come from NaN and the unwritten.
NOT_UNIQUE = {
    *("_linalg_svd", "linalg_svd", "svd", "linalg_eig", "_linalg_eigvals", "linalg_eigvals"),
    *("linalg_qr", "qr", "geqrf", "linalg_lu", "linalg_lu_factor_ex", "linalg_ldl_factor_ex"),
    *("argsort", "_unique", "_unique2", "max_unpool2d", "max_unpool3d"),
}
# Without `accumulate`, any one of the values for a repeated index may win.
LAST_WRITE_WINS = {"index_put", "_index_put_impl", "index_copy", "scatter", "put"}
# Their results are defined by the dtype.
OF_THE_DTYPE = {
    *("nextafter", "nan_to_num", "copy", "_to_copy", "fill", "masked_fill"),
    *("linalg_pinv", "pinverse", "linalg_lstsq", "rms_norm", "_fused_rms_norm"),
}


def named_arguments(op: Any, args: Any, kwargs: dict[str, Any]) -> dict[str, Any]:
    parameters = op._schema.arguments
    defaults = {each.name: each.default_value for each in parameters if each.has_default_value()}
    return defaults | dict(zip((each.name for each in parameters), args)) | kwargs


@functools.cache
def computes(op: Any) -> bool:
    schema = op._schema
    gives_tensors = schema.is_mutable or any("Tensor" in str(x.type) for x in schema.returns)
    is_view = op.is_view or torch.Tag.inplace_view in op.tags
    is_bookkeeping = op.namespace in ("profiler", "prim", "c10d", "_c10d_functional", "fsdp")
    return gives_tensors and not (is_view or is_bookkeeping or aten_name(op) in WITHOUT_VALUES)


def is_random(op: Any, named: dict[str, Any]) -> bool:
    is_off = named.get("dropout_p") == 0 or named.get("dropout") == 0 or named.get("train") is False
    return torch.Tag.nondeterministic_seeded in op.tags and not is_off


def has_repeated_targets(op: Any, named: dict[str, Any]) -> bool:
    """Whether the call, on a target of zeros, would add up several ones in one place."""
    name, target = aten_name(op).rstrip("_"), named["self"]
    counts = torch.zeros(target.shape, dtype=torch.int32, device=target.device)
    one = counts.new_ones(())
    if "indices" in named:
        torch.ops.aten.index_put_(counts, named["indices"], one, True)
    elif name == "scatter":
        counts.scatter_add_(named["dim"], named["index"].long(), one.expand(named["index"].shape))
    else:
        places = named["index"].remainder(target.numel()) if name == "put" else named["index"]
        return bool(places.unique().numel() < places.numel())
    return bool((counts > 1).any())


def is_defined(op: Any, named: dict[str, Any]) -> bool:
    name = aten_name(op)
    if name in NOT_UNIQUE or is_random(op, named) or named.get("sorted") is False:
        return False
    overwrites = name.rstrip("_") in LAST_WRITE_WINS and "value" not in named
    if overwrites and not named.get("accumulate") and "reduce" not in named:
        return not has_repeated_targets(op, named)
    return True


def defined_results(op: Any, named: dict[str, Any], result: Any) -> list[Tensor]:
    results = list(result) if isinstance(result, (tuple, list)) else [result]
    if aten_name(op) in ONLY_FIRST_RESULT and not named.get("stable"):
        del results[1:]
    if aten_name(op) == "_linalg_slogdet":
        del results[2:]
    if len(mask := named.get("output_mask", ())) == len(results):
        results = [x for x, is_wanted in zip(results, mask) if is_wanted]
    return [x for x in results if isinstance(x, Tensor)]
