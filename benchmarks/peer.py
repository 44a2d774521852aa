"""What torch-reduce is measured against: peer.py floor|minifier CASE HOST DEVICE SETUP.py.

The floor is one compile-and-compare. The minifier is PyTorch's own, called as its launcher calls
it with --no-isolate, but in the process that built the model, which spares it a second start.
"""

import json
import operator
import runpy
import sys
from typing import Any

import torch
import torch._dynamo
from speed_cases import build
from torch import fx


def floor(model: torch.nn.Module, args: tuple[Any, ...]) -> dict[str, Any]:
    assert not torch._dynamo.utils.same(model(*args), torch.compile(model)(*args), tol=1e-3)
    return {"checks": 1}


def minifier(model: torch.nn.Module, args: tuple[Any, ...]) -> dict[str, Any]:
    from functorch.compile import minifier as minify
    from torch._dynamo.repro.after_aot import ACCURACY_FAILS
    from torch._inductor.compile_fx import compile_fx

    class Captured(BaseException):
        pass

    def capture(graph: fx.GraphModule, *_: object, **__: object) -> None:
        raise Captured(graph)

    def backend(graph: fx.GraphModule, inputs: list[Any]) -> Any:
        tensors.extend(x.detach() for x in inputs)
        return compile_fx(graph, inputs, inner_compile=capture)

    tensors: list[torch.Tensor] = []
    try:
        torch.compile(model, backend=backend)(*args)
    except Captured as captured:
        graph = captured.args[0]
    checks = 0

    def fails(candidate: fx.GraphModule, inputs: Any) -> bool:
        nonlocal checks
        checks += 1
        print(json.dumps({"checks": checks}), flush=True)
        return ACCURACY_FAILS["accuracy"](candidate, inputs)

    graph, inputs = minify(graph, tensors, fails, lambda *_: None)
    calls = [node for node in graph.graph.nodes if node.op == "call_function"]
    ops = sum(node.target is not operator.getitem for node in calls)
    return {"checks": checks, "after": {"ops": ops, "elements": sum(x.numel() for x in inputs)}}


if __name__ == "__main__":
    role, case, host, device, setup = sys.argv[1:]
    runpy.run_path(setup)
    with torch.no_grad():
        print(json.dumps({"floor": floor, "minifier": minifier}[role](*build(case, host, device))))
