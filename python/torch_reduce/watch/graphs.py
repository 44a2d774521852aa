"""A compiled graph, beside the same graph as eager code."""

from __future__ import annotations

import contextlib
import copy
import re
from collections.abc import Iterator, Sequence
from typing import Any, Callable

import torch
from torch import Tensor, fx
from torch.nn.utils.stateless import _reparametrize_module

from ..capture import in_process
from ..capture.compilation import Compilation
from ..capture.copies import gpus_in_use
from ..capture.fx_graph import bodies_of, example_of, name_of, record_graph
from ..capture.recorder import Recorder
from ..common.errors import Unusable
from ..judging.gaps import KnownNoise
from .overwrites import Holders
from .snapshot import Usage
from .timeline import Timeline

# Otherwise a checkpoint on a GPU draws from a generator of its own.
ALIGNED_CHECKPOINTS = {"graphsafe_rng_functionalization": False}
PRINTS = ("_print", "print")


class Graph:
    """This base is a function of `(args, kwargs)` that Dynamo has no part in."""

    compiled: Callable[..., Any]
    is_eager = False  # Its backend runs it as it is, so there is nothing to compare.
    is_inductors = uses_cuda_graphs = False
    may_write_unseen = False
    is_aligned = False  # It may well draw the random numbers that eager code draws.

    def __init__(self, eager: Callable[..., Any], compilation: Compilation) -> None:
        self.eager, self.compilation = eager, compilation
        self.written_for = compilation  # The program's own, if another has taken its place.
        self.names: list[str] = []  # Of its arguments.
        self.ops = self.runs = 0
        self.usage, self.noise, self.timeline = Usage(), KnownNoise(), Timeline()
        self.holders = Holders()
        self.draws = self.communicates = False
        self.is_trained = False  # A backward pass has followed its latest runs.
        self.done: set[str] = set()

    def is_first(self, what: str) -> bool:
        """Of what is done once for each graph."""
        is_new = what not in self.done
        self.done.add(what)
        return is_new

    def held(self) -> dict[str, Tensor]:
        """The tensors that are part of it, as a compiled optimizer's parameters are."""
        return {}

    def holding(self, tensors: dict[str, Tensor]) -> Any:
        """A context in which the eager graph has these in their place."""
        return contextlib.nullcontext()

    def copy(self, *, is_aligned: bool) -> Callable[..., Any] | None:
        """Compiled code that may run on clones. An aligned copy draws what eager code draws."""
        return None

    def record(self, args: Sequence[Any], recorder: Recorder, *, gradients: bool) -> dict[str, Any]:
        return in_process.capture(
            lambda *x: self.eager(x, args[1]), args[0], recorder, dynamic=False
        )


def name_of_input(node: fx.Node) -> str:
    """As the user would spell it, and not as `L['self']._modules['norm']._parameters['weight']`."""
    source = getattr(node.meta.get("grapharg"), "source", None)
    name = getattr(source, "name", node.name)
    name = re.sub(r"\b[LG]\['(\w+)'\]", r"\1", name() if callable(name) else name)
    name = re.sub(r"\._(?:modules|parameters|buffers)\['(\w+)'\]", r".\1", name)
    return re.sub(r"^___stack\d+", "an intermediate result", name)


def call_body(body: Callable[..., Any], *args: Any, **_options: Any) -> Any:
    return body(*args)


def copy_of(module: fx.GraphModule) -> fx.GraphModule:
    """A backend rewrites the graph that it is given, and the bodies in it."""
    own = fx.GraphModule(module, copy.deepcopy(module.graph))
    for name, body in list(own.named_children()):
        if isinstance(body, fx.GraphModule):
            own_body = copy_of(body)
            own_body.meta.update(body.meta)  # It has a checkpoint's policy.
            setattr(own, name, own_body)
    return own


def as_reference(module: fx.GraphModule) -> fx.GraphModule:
    """It prints nothing. Nor has it checkpoints, which eagerly would draw their dropout anew."""
    reference = fx.GraphModule(module, copy.deepcopy(module.graph))
    for node in list(reference.graph.nodes):
        if node.op == "call_function" and name_of(node) == "tag_activation_checkpoint":
            node.target = call_body
        elif node.op == "call_function" and name_of(node).partition(".")[0] in PRINTS:
            node.target, node.args, node.kwargs = tuple, (), {}
    for name, body in list(reference.named_children()):
        if isinstance(body, fx.GraphModule):
            setattr(reference, name, as_reference(body))
    reference.recompile()
    return reference


class DynamoGraph(Graph):
    def __init__(self, module: fx.GraphModule, compilation: Compilation, compiler: Any) -> None:
        self.module = copy_of(module)
        for node in self.module.graph.nodes:
            node.meta.pop("grapharg", None)  # It would keep the program's tensors alive.
        self.reference = (
            self.module if compilation.backend == "eager" else as_reference(self.module)
        )
        super().__init__(self.reference, compilation)
        self.compiler = compiler
        self.names = [name_of_input(n) for n in module.graph.nodes if n.op == "placeholder"]
        calls = [node for node in self.module.graph.nodes if node.op.startswith("call_")]
        self.ops, self.op_names = len(calls), {name_of(node).partition(".")[0] for node in calls}
        self.copies: dict[bool, Callable[..., Any] | None] = {}
        self.has_tensors = bool(self.module.state_dict())
        keywords = compilation.keywords
        self.is_eager = compilation.backend == "eager"
        self.is_inductors = compilation.backend == "inductor"
        nodes = [node for body in bodies_of(self.module) for node in body.graph.nodes]
        within = {name_of(node).partition(".")[0] for node in nodes if node.op == "call_function"}
        self.may_write_unseen = any("triton_kernel" in name for name in within)
        self.prints = not within.isdisjoint(PRINTS)
        self.uses_cuda_graphs = compilation.backend == "cudagraphs" or (
            self.is_inductors
            and bool(
                self.options().get("triton.cudagraphs", torch._inductor.config.triton.cudagraphs)
            )
        )
        self.is_aligned = not self.is_inductors or bool(
            (keywords.get("options") or {}).get("fallback_random")
            or torch._inductor.config.fallback_random
        )

    def options(self) -> dict[str, Any]:
        keywords = self.compilation.keywords
        of_mode = torch._inductor.list_mode_options(keywords.get("mode") or "default")
        return {**of_mode, **(keywords.get("options") or {})}

    def held(self) -> dict[str, Tensor]:
        if not self.has_tensors:
            return {}
        return {**dict(self.module.named_parameters()), **dict(self.module.named_buffers())}

    @contextlib.contextmanager
    def holding(self, tensors: dict[str, Tensor]) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            for module in (self.module, self.reference) if tensors else ():
                stack.enter_context(_reparametrize_module(module, tensors, tie_weights=True))
            yield

    def copy(self, *, is_aligned: bool) -> Callable[..., Any] | None:
        # Compiled code would use the real ones.
        if self.has_tensors and (self.usage.written or self.usage.needs_activations):
            return None
        if not is_aligned and not self.uses_cuda_graphs:
            return self.compiled
        changes = {"triton.cudagraphs": False, **({"fallback_random": True} if is_aligned else {})}
        if is_aligned not in self.copies:
            self.copies[is_aligned] = None
            with (
                contextlib.suppress(Exception),
                torch._inductor.config.patch(changes),
                torch._functorch.config.patch(ALIGNED_CHECKPOINTS if is_aligned else {}),
            ):
                compiled = self.compile_again(changes)
                # Its backward is compiled later.
                self.copies[is_aligned] = torch._inductor.config.patch(changes)(
                    lambda *args: compiled(*args)
                )
        return self.copies[is_aligned]

    def compile_again(self, changes: dict[str, Any]) -> Callable[..., Any]:
        module = copy_of(self.module)
        examples = [example_of(node) for node in module.graph.nodes if node.op == "placeholder"]
        compiler = self.compiler
        if self.is_inductors or self.uses_cuda_graphs:
            compiler = torch._TorchCompileInductorWrapper(None, {**self.options(), **changes}, None)
        fakes = torch._guards.detect_fake_mode(examples) or torch._subclasses.FakeTensorMode()
        context = torch._guards.TracingContext(fakes)
        with torch._guards.tracing(context), torch.random.fork_rng(gpus_in_use()):
            compiled: Callable[..., Any] = compiler(module, examples)
        return compiled

    def record(self, args: Sequence[Any], recorder: Recorder, *, gradients: bool) -> dict[str, Any]:
        if gradients and "autograd_function_apply" in self.op_names:
            raise Unusable("a graph has only the forward of an autograd.Function")
        return record_graph(self.module, args, recorder)
