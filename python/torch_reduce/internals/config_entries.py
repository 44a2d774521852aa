"""The entries of PyTorch's configs that have avoided faults, each with the value that did."""

from __future__ import annotations

import importlib
from typing import Any

# Each group is first checked as a whole. Within one, the entries that give up least come first.
DYNAMO = {
    "_dynamo.skip_nnmodule_hook_guards": False,
    "_dynamo.guard_nn_modules_using_dict_tags": False,
    "_dynamo.skip_tensor_guards_with_matching_dict_tags": False,
    "_dynamo.assume_dunder_attributes_remain_unchanged": False,
    "_dynamo.specialize_float": True,
    "_dynamo.specialize_int": True,
    "_dynamo.optimize_ddp": False,
}
AUTOGRAD = {
    "_functorch.donated_buffer": False,
    "_functorch.view_replay_for_aliased_outputs": False,
    "_functorch.cse": False,
    "_inductor.enable_auto_functionalized_v2": False,
    "_functorch.enable_autograd_cache": False,
}
INDUCTORS_GRAPH = {
    "_inductor.joint_graph_constant_folding": False,
    "_inductor.constant_and_index_propagation": False,
    "_inductor.shape_padding": False,
    "_inductor.comprehensive_padding": False,
    "_inductor.layout_optimization": False,
    "_inductor.pattern_matcher": False,
}
SCHEDULER = {
    "_inductor.inplace_buffers": False,
    "_inductor.allow_buffer_reuse": False,
    "_inductor.loop_ordering_after_fusion": False,
    "_inductor.pick_loop_orders": False,
    "_inductor.epilogue_fusion": False,
    "_inductor.split_reductions": False,
    "_inductor.online_softmax": False,
}
KERNELS = {
    "_inductor.emulate_precision_casts": True,
    "_inductor.unroll_reductions_threshold": 1,
}
KERNELS_FOR: dict[str, dict[str, Any]] = {
    "cpu": {
        "_inductor.cpp.enable_loop_tail_vec": False,
        "_inductor.cpp.enable_tiling_heuristics": False,
    },
    "cuda": {
        "_inductor.eager_numerics.division_rounding": True,
        "_inductor.triton.mix_order_reduction": False,
        "_inductor.triton.coalesce_tiling_analysis": False,
        "_inductor.triton.persistent_reductions": False,
        "_inductor.max_autotune_gemm_backends": "ATEN",
    },
}
# These slow every kernel down.
BLUNT = {"_inductor.max_fusion_size": 1}
BLUNT_FOR: dict[str, dict[str, Any]] = {"cpu": {"_inductor.cpp.simdlen": 1}}

# What Inductor does unless that entry is changed. The more specific come first.
DECISIONS = {
    "_inductor.constant_and_index_propagation": "the folding of values into index arithmetic",
    "_inductor.cpp.enable_loop_tail_vec": "the vectorised tail of the loop",
    "_inductor.max_autotune_gemm_backends": "the template for the matrix product",
    "_inductor.split_reductions": "the split reduction",
    "_inductor.triton.mix_order_reduction": "the mix-order reduction",
    "_inductor.eager_numerics.division_rounding": "the fast division",
    "_inductor.emulate_precision_casts": "the omission of casts between fused ops",
    "_inductor.unroll_reductions_threshold": "the unrolling of a small reduction",
    "_inductor.online_softmax": "the online softmax",
    "_inductor.triton.persistent_reductions": "the persistent reduction",
    "_inductor.cpp.enable_tiling_heuristics": "the choice of tiling",
    "_inductor.triton.coalesce_tiling_analysis": "the choice of tiling",
    "_inductor.comprehensive_padding": "the padding of strides",
    "_inductor.layout_optimization": "the change to channels-last",
    "_inductor.loop_ordering_after_fusion": "the reordering of loops after fusion",
    "_inductor.pick_loop_orders": "the order of the loops",
    "_inductor.epilogue_fusion": "the fusion into a template's epilogue",
    "_inductor.inplace_buffers": "the use of one buffer as input and output",
    "_inductor.allow_buffer_reuse": "the reuse of a buffer",
    "_inductor.cpp.simdlen": "the vectorisation of the loop",
}
# With these, Inductor asks for arithmetic that Triton's interpreter does more exactly than a GPU.
ARITHMETIC = {"_inductor.eager_numerics.division_rounding", "_inductor.emulate_precision_casts"}


def entries_for(device: str) -> dict[str, Any]:
    own = {**KERNELS_FOR.get(device, {}), **BLUNT_FOR.get(device, {})}
    return {**INDUCTORS_GRAPH, **SCHEDULER, **KERNELS, **own}


def config_of(entry: str) -> tuple[Any, str]:
    package, _, name = entry.partition(".")
    return importlib.import_module(f"torch.{package}.config"), name


def is_news(entry: str, value: object) -> bool:
    """Whether this PyTorch has the entry, with another value."""
    config, name = config_of(entry)
    return bool(name in config._config and getattr(config, name) != value)
