"""Runs a graph of Dynamo or torch.export under the recorder, and follows its sizes."""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence
from typing import Any, Callable

import torch
from torch import Tensor, fx

from ..internals.core import HigherOrderOperator, tree_map_only
from .higher_order import call_higher_order
from .ownership import is_users_file
from .recorder import Recorder, tensors_in
from .recording import recording

SIZE_FUNCTIONS = {
    *("add", "sub", "mul", "floordiv", "mod", "pow", "min", "max", "neg", "round"),
    *("truediv", "sqrt", "float", "int", "floor", "ceil"),
}
POLICY = "_checkpoint_context_fn"  # Where Dynamo keeps that of selective checkpointing.


def origin_of(node: fx.Node) -> tuple[str, str, int]:
    modules = [path for path, _ in (node.meta.get("nn_module_stack") or {}).values()]
    path = re.sub(r"^(L\['args'\]\[\d+\]|[LG]\[.*?\])", "", modules[-1]) if modules else ""
    path = path.replace(".__dict__['_modules']", "._modules")
    module = re.sub(r"\._modules\['(.*?)'\]|\[(\d+)\]", r".\1\2", path).lstrip(".")
    frames = re.findall(r'File "(.*?)", line (\d+)', node.meta.get("stack_trace") or "")
    own = [frame for frame in frames if is_users_file(frame[0])]
    file, line = own[-1] if own else ("", 0)
    return module, file, int(line)


def example_of(node: fx.Node) -> Any:
    return node.meta.get("example_value", node.meta.get("val"))


def name_of(node: fx.Node) -> str:
    return str(getattr(node.target, "__name__", node.target))


def bodies_of(graph: fx.GraphModule) -> list[fx.GraphModule]:
    """With itself first."""
    return [module for module in graph.modules() if isinstance(module, fx.GraphModule)]


def as_call(literal: Tensor) -> Tensor:
    """The recorder would take it for an input, whereas a compiler folds it into its code."""
    if literal.numel() != 1 or literal.requires_grad or literal.is_complex():
        return literal
    return torch.full(literal.shape, literal.item(), dtype=literal.dtype, device=literal.device)


class Walker(fx.Interpreter):
    def __init__(self, graph: fx.GraphModule, recorder: Recorder, *, keeps_sizes: bool) -> None:
        super().__init__(graph)
        self.extra_traceback = False
        self.recorder = recorder
        self.keeps_sizes = keeps_sizes
        self.expressions: dict[fx.Node, Any] = {}
        self.symbolic: dict[int, list[int]] = {}  # The dims of that kind, by their tensors' keys.

    def size(self, tensor: Tensor, dim: int) -> dict[str, Any]:
        return {"function": "size", "of": [{"value": self.recorder.value_of(tensor)}, dim]}

    def run_node(self, n: fx.Node) -> Any:
        self.recorder.origin = lambda: origin_of(n)
        self.recorder.symbols = []
        for operand in n.all_input_nodes:
            number, expression = self.env[operand], self.expressions.get(operand)
            if isinstance(expression, list):
                self.recorder.symbols += zip(number, expression)
            elif expression:
                self.recorder.symbols.append((number, expression))
        if isinstance(n.target, HigherOrderOperator):
            return self.call_with_bodies(n)
        result = super().run_node(n)
        if n.target is torch.tensor and not n.all_input_nodes:
            result = as_call(result)
        for tensor, example in zip(tensors_in(result), tensors_in(example_of(n))):
            if dims := [i for i, size in enumerate(example.shape) if not isinstance(size, int)]:
                self.symbolic[tensor._cdata] = dims
        if self.keeps_sizes and n.op != "placeholder" and type(result) in (int, float, torch.Size):
            self.expressions[n] = self.expression(n, result)
        return result

    def expression(self, node: fx.Node, result: Any) -> Any:
        name = re.sub(r"^_?sym_|\..*", "", name_of(node)).replace("trunc", "int")
        args, kwargs = self.fetch_args_kwargs_from_env(node)
        if args and isinstance(args[0], Tensor):
            sizes = [self.size(args[0], dim) for dim in range(args[0].dim())]
            if isinstance(result, torch.Size):
                return sizes
            if name == "numel" and sizes:
                return functools.reduce(lambda a, b: {"function": "mul", "of": [a, b]}, sizes)
            return sizes[(*args, *kwargs.values())[1]] if name == "size" else None
        known = [self.expressions.get(a) if isinstance(a, fx.Node) else None for a in node.args]
        if name == "getitem" and known[0]:
            return known[0][args[1]]
        if name in SIZE_FUNCTIONS and any(known) and not isinstance(result, torch.Size):
            return {"function": name, "of": [e or number for e, number in zip(known, args)]}
        return None

    def call_with_bodies(self, node: fx.Node) -> Any:
        args, kwargs = self.fetch_args_kwargs_from_env(node)
        if name_of(node) == "autograd_function_apply":
            self.recorder.losses.append("a graph has only the forward of an autograd.Function")
            return super().run_node(node)
        if isinstance(args[0] if args else None, fx.GraphModule) and POLICY in args[0].meta:
            kwargs = {**kwargs, "context_fn": args[0].meta[POLICY]}
        # The bodies of flex attention run on batched tensors, whose sizes mean nothing.
        walker_of = functools.partial(self.walker_of, is_batched="flex" in name_of(node))
        args = tree_map_only(fx.GraphModule, walker_of, args)
        used: list[Any] = [
            user.args[1] for user in node.users if name_of(user) == "getitem" and user.users
        ]
        return call_higher_order(self.recorder, node.target, args, kwargs, used)

    def walker_of(self, body: fx.GraphModule, *, is_batched: bool = False) -> Callable[..., Any]:
        keeps_sizes = self.keeps_sizes and not is_batched
        return lambda *args: Walker(body, self.recorder, keeps_sizes=keeps_sizes).run(*args)


def record_graph(graph: fx.GraphModule, args: Sequence[Any], recorder: Recorder) -> dict[str, Any]:
    """The capture of a flat graph. Its `dynamic` gives the symbolic dims of each value."""
    recorder.label_weights(graph)
    nodes = [node for node in graph.graph.nodes if node.op == "placeholder"]
    examples = list(map(example_of, nodes))
    places = {
        str(size): (argument, dim)
        for example, argument in zip(examples, args)
        if isinstance(example, Tensor)
        for dim, size in enumerate(example.shape)
        if isinstance(size, torch.SymInt)
    }
    for node, argument in zip(nodes, args):
        # Dynamo spells `self.norm.weight` as l_self_modules_norm_parameters_weight_.
        parts = re.split(r"_+(?:parameters|buffers)_", node.name.strip("_"))
        for tensor in tensors_in(argument):
            role = "weight" if len(parts) > 1 else "argument"
            recorder.label(tensor, role, re.sub(r"^[lLgG]_", "", parts[-1]))
    walker = Walker(graph, recorder, keeps_sizes=bool(places))
    for node, example in zip(nodes, examples):
        if isinstance(example, torch.SymInt) and str(example) in places:
            walker.expressions[node] = walker.size(*places[str(example)])
    with recording(recorder):
        result = walker.run(*args, enable_io_processing=False)
    values = recorder.function.values
    symbolic = walker.symbolic if places else {}
    dynamic = {values[key].number: dims for key, dims in symbolic.items() if key in values}
    return {**recorder.finish(result), "dynamic": dynamic}
