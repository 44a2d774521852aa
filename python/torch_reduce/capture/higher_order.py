"""Keeps calls of higher-order operators, with their bodies as graphs, in PyTorch's public API."""

from __future__ import annotations

import inspect
import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any, Callable

import torch
from torch import Tensor

from ..common.errors import Unusable
from ..internals.core import C, no_dispatch_modes, tree_leaves
from .definitions import literal
from .kept import (
    Body,
    CannotKeep,
    KeptCall,
    defining,
    fields_named,
    run_plainly,
    sample_body,
    write_down,
)
from .plain import PLAIN
from .recorder import Recorder, tensors_in

# Each calls its first argument on the arguments after this many.
WRAPPERS = {"wrap": 1, "tag_activation_checkpoint": 1, "invoke_subgraph": 2}
FLEX = "torch.nn.attention.flex_attention"
NO_BLOCKS = 1 << 30  # The block size that stands for no mask.
USUAL_BLOCK = 128
OWN_KERNEL_OPTIONS = {
    "BACKEND": "AUTO",
    "WRITE_DQ": True,
    **dict.fromkeys(("PRESCALE_QK", "ROWS_GUARANTEED_SAFE", "BLOCKS_ARE_CONTIGUOUS"), False),
}


def one_or_list(items: Sequence[str]) -> str:
    return items[0] if len(items) == 1 else f"[{', '.join(items)}]"


def packed(tensors: Sequence[Any]) -> Any:
    return tensors[0] if len(tensors) == 1 else list(tensors)


def positions(first: int, end: int) -> list[str]:
    return [f"{{{i}}}" for i in range(first, end)]


def packed_fields(stem: str, tensors: Sequence[Any]) -> tuple[dict[str, Any], str]:
    if not all(isinstance(tensor, Tensor) for tensor in tensors):
        raise CannotKeep("it carries a number")
    fields, listed = fields_named(stem, tensors)
    return fields, listed if len(fields) == 1 else f"[{listed}]"


class Keeper:
    """Each public method takes the arguments of the operator of its name. Raises CannotKeep."""

    def __init__(self, recorder: Recorder, used_results: Collection[int]) -> None:
        self.recorder, self.used_results = recorder, used_results
        # Of parameters. An inner body may read those of the one around it.
        self.suffix = f"_{recorder.depth}" if recorder.depth else ""

    def _import(self, module: str, *names: str) -> None:
        with defining(self.recorder) as definitions:
            for name in names:
                definitions.add_import(module, name)

    def _body(
        self, name: str, function: Any, parameters: Mapping[str, Sequence[Tensor]], rest: Any = ()
    ) -> tuple[Body, int]:
        """With the number of its outputs. A parameter for several tensors is a list."""
        suffix = self.suffix
        with no_dispatch_modes():
            samples = {
                name + suffix + (f"[{i}]" if len(tensors) > 1 else ""): tensor.detach().clone()
                for name, tensors in parameters.items()
                for i, tensor in enumerate(tensors)
            }
        builder, graph, result = sample_body(
            self.recorder, samples, lambda: function(*samples.values(), *rest)
        )
        if len(tensors_in(result)) != len(tree_leaves(result)):
            raise CannotKeep("a body returns what is no tensor")
        count = len(graph["outputs"])
        signature = ", ".join(name + suffix for name in parameters)
        return Body(name, builder, graph, name, signature, ", ".join(positions(0, count))), count

    def cond(self, pred: Any, true_fn: Any, false_fn: Any, operands: Any) -> Any:
        if not isinstance(pred, Tensor):
            raise CannotKeep("its branch is known beforehand")
        branches = {"true_fn": true_fn, "false_fn": false_fn}
        bodies = [self._body(name, branch, {}, operands)[0] for name, branch in branches.items()]
        spelling = "torch.cond({pred}, {true_fn}, {false_fn}, ())"
        call = KeptCall("cond", spelling, {"pred": pred}, bodies=bodies)
        result = run_plainly(
            self.recorder, call, lambda: PLAIN["cond"](pred, true_fn, false_fn, operands)
        )
        write_down(self.recorder, call, tensors_in(result))
        return result

    def while_loop(self, cond_fn: Any, body_fn: Any, carried: Any, additional: Any) -> Any:
        fields, _ = packed_fields("carried", carried)
        parameters = {f"state{i}": [tensor] for i, tensor in enumerate(carried, 1)}
        test, _ = self._body("cond_fn", cond_fn, parameters, additional)
        turn, count = self._body("body_fn", body_fn, parameters, additional)
        comma = "," * (count == 1)
        turn.returns = f"({turn.returns}{comma})"
        self._import("torch._higher_order_ops.while_loop", "while_loop")
        listed = fields_named("carried", carried)[1]
        spelling = f"while_loop({{cond_fn}}, {{body_fn}}, ({listed}{comma}))"
        call = KeptCall("while_loop", spelling, fields, bodies=[test, turn])
        result = run_plainly(
            self.recorder, call, lambda: PLAIN["while_loop"](cond_fn, body_fn, carried, additional)
        )
        write_down(self.recorder, call, [list(result)] if count == 1 else list(result))
        return result

    def scan(self, combine_fn: Any, init: Any, xs: Any, additional: Any) -> Any:
        (first, carry), (second, items) = packed_fields("init", init), packed_fields("xs", xs)
        with no_dispatch_modes():
            parameters = {"carry": init, "item": [x[0] for x in xs]}
        body, count = self._body("combine_fn", combine_fn, parameters, additional)
        parts = positions(0, len(init)), positions(len(init), count)
        body.returns = ", ".join(map(one_or_list, parts))
        self._import("torch._higher_order_ops.scan", "scan")
        spelling = f"scan({{combine_fn}}, {carry}, {items})"
        call = KeptCall("scan", spelling, first | second, bodies=[body])
        result = run_plainly(
            self.recorder, call, lambda: PLAIN["scan"](combine_fn, init, xs, additional)
        )
        found = tensors_in(result)
        write_down(self.recorder, call, [packed(found[: len(init)]), packed(found[len(init) :])])
        return result

    def associative_scan(self, combine_fn: Any, xs: Any, additional: Any) -> Any:
        fields, items = packed_fields("xs", xs)
        with no_dispatch_modes():
            rows = [x[0] for x in xs]
        body, count = self._body("combine_fn", combine_fn, {"lhs": rows, "rhs": rows}, additional)
        body.returns = one_or_list(positions(0, count))
        self._import("torch._higher_order_ops.associative_scan", "associative_scan")
        spelling = f"associative_scan({{combine_fn}}, {items}, 0)"
        call = KeptCall("associative_scan", spelling, fields, bodies=[body])
        result = run_plainly(
            self.recorder, call, lambda: PLAIN["associative_scan"](combine_fn, xs, additional)
        )
        write_down(self.recorder, call, tensors_in(result))
        return result

    def tag_activation_checkpoint(self, function: Any, *operands: Any, **options: Any) -> Any:
        # Eager code finds the device whose random stream it must replay among the arguments.
        first = next((x for x in operands if isinstance(x, Tensor)), None)
        if first is None or "context_fn" in options or not torch.is_grad_enabled():
            raise CannotKeep("it recomputes nothing, or by a policy of its own")
        self._import("torch.utils.checkpoint", "checkpoint")
        spelling = "checkpoint({region}, {first}, use_reentrant=False)"
        call = KeptCall("checkpoint", spelling, {"first": first})
        result = run_plainly(self.recorder, call, lambda: function(*operands), most_ops=math.inf)
        plain = call.bodies[0]
        name = f"hidden{self.suffix}"
        builder, graph = plain.builder.with_parameter(first, name, plain.graph)
        returns = ", ".join(positions(0, len(graph["outputs"])))
        call.bodies.append(Body("region", builder, graph, "region", name, returns))
        write_down(self.recorder, call, tensors_in(result))
        return result

    def flex_attention(self, *args: Any, **kwargs: Any) -> Any:
        module = __import__("torch._higher_order_ops.flex_attention", fromlist=["sdpa_dense"])
        given = inspect.signature(module.sdpa_dense).bind(*args, **kwargs)
        given.apply_defaults()
        query, key, value, _, _, scale, options, *_ = given.args
        call = KeptCall("flex_attention", "", {"query": query, "key": key, "value": value})
        self._add_flex_bodies(call, *given.args)
        is_for_backward = torch.is_grad_enabled() and not query.is_cpu
        gives_lse = 1 in self.used_results if is_for_backward else options["OUTPUT_LOGSUMEXP"]
        chosen = {
            name: option
            for name, option in options.items()
            if not name.startswith("OUTPUT_") and OWN_KERNEL_OPTIONS.get(name, ...) != option
        }
        with defining(self.recorder) as definitions:
            definitions.add_import(FLEX, "create_block_mask")
            definitions.add_import(FLEX, "flex_attention")
            rest = f", kernel_options={literal(chosen)}" if chosen else ""
        rest += ", return_lse=True" if gives_lse else ""
        call.spelling = f"flex_attention({{query}}, {{key}}, {{value}}{{*}}{rest})"
        is_usual = math.isclose(scale, query.size(-1) ** -0.5)
        call.keywords = {
            "scale": (None if is_usual else scale, None),
            "enable_gqa": (query.size(1) != key.size(1), False),
        }
        results = []

        def as_the_function_returns() -> list[Tensor]:
            results.extend(PLAIN["flex_attention"](*args, **kwargs))
            return [results[0], results[1] * math.log(2)] if gives_lse else [results[0]]

        public = run_plainly(self.recorder, call, as_the_function_returns)
        write_down(self.recorder, call, public)
        if gives_lse:  # The operator's own is to base 2.
            results[1] = public[1] / math.log(2)
        return tuple(results)

    def _add_flex_bodies(self, call: KeptCall, query: Tensor, key: Tensor, *args: Any) -> None:
        _, score_mod, mask, _, _, for_score, for_mask = args
        with no_dispatch_modes():
            # Python would read an index without dimensions as a number.
            index = torch.zeros(1, dtype=torch.int32, device=query.device)
            score = torch.zeros(1, device=query.device)
        indices = {name: [index] for name in ("b", "h", "q_idx", "kv_idx")}
        body, _ = self._body("score_mod", score_mod, {"score": [score], **indices}, for_score)
        if body.graph["outputs"] != [body.graph["bases"][0]["id"]]:
            call.bodies.append(body)
        *blocks, mask_mod = mask[-3:]
        if blocks[0] != NO_BLOCKS:
            body, _ = self._body("mask_mod", mask_mod, indices, for_mask)
            batch, heads = (size if size > 1 else None for size in tensors_in(mask)[0].shape[:2])
            call.fields |= {"B": batch, "H": heads, "device": query.device}
            call.fields |= {"Q_LEN": query.size(2), "KV_LEN": key.size(2)}
            block = "" if blocks == [USUAL_BLOCK] * 2 else f", BLOCK_SIZE={tuple(blocks)}"
            body.parameter = "block_mask"
            body.wrapper = (
                f"create_block_mask({{mask_mod}}, {{B}}, {{H}}, {{Q_LEN}}, {{KV_LEN}}, "
                f"device={{device}}{block})"
            )
            call.bodies.append(body)
        for body in call.bodies:
            body.is_optional = True


def call_higher_order(
    recorder: Recorder,
    operator: Any,
    args: Sequence[Any],
    kwargs: dict[str, Any],
    used_results: Collection[int] = (),
) -> Any:
    """What cannot be kept is run in its place, so that its ops are recorded."""
    name = operator.__name__
    keep: Callable[..., Any] | None = getattr(Keeper(recorder, used_results), name, None)
    if keep is not None and not (kwargs and name in PLAIN and name != "flex_attention"):
        try:
            return keep(*args, **kwargs)
        except CannotKeep as reason:
            recorder.losses.append(f"{name} cannot be kept: {reason}")
    if name in PLAIN:
        return PLAIN[name](*args, **kwargs)
    if name in WRAPPERS:
        return args[0](*args[WRAPPERS[name] :])
    if name == "wrap_with_set_grad_enabled":
        with torch.set_grad_enabled(args[0]):
            return args[1](*args[2:])
    if name == "wrap_with_autocast":
        with torch.autocast(*args[:4]):
            return args[4](*args[5:])
    if name == "triton_kernel_wrapper_mutation":  # It launches the kernel, which is seen.
        return operator.py_kernels[C.DispatchKey.CompositeExplicitAutograd](**kwargs)
    raise Unusable(f"the operator {name} cannot be captured")
