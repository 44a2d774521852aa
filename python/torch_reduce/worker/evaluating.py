"""Evaluates a program with ops that the reducer's own LibTorch does not know."""

from __future__ import annotations

import builtins
import contextlib
import math
import operator
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ..capture.encoding import Inspector
from .errors import Unusable, first_line
from .tensor_files import SavedTensors


def create(base: dict[str, Any], store: Path) -> Tensor:
    fill, sizes, dtype = base["fill"], base["sizes"], getattr(torch, base["dtype"])
    makers = {
        "constant": lambda: torch.full(sizes, fill["low"], dtype=dtype),
        "arange": lambda: torch.arange(math.prod(sizes), dtype=dtype).view(sizes),
        "randn": lambda: torch.randn(sizes, dtype=dtype),
        "randint": lambda: torch.randint(int(fill["low"]), int(fill["high"]), sizes, dtype=dtype),
        "stored": lambda: SavedTensors([{**base, "file": store / fill["file"]}])[0],
    }
    return makers[fill["kind"]]().to(base["device"])


def find_op(op: dict[str, Any]) -> Any:
    library, _, name = op["name"].partition("::")
    try:
        return getattr(getattr(getattr(torch.ops, library), name), op["overload"] or "default")
    except AttributeError as error:
        problem = (
            f"the op {op['name']} is unknown. Import or define it in a file given with --setup"
        )
        raise Unusable(problem) from error


class Evaluation:
    def __init__(self, program: dict[str, Any], store: Path) -> None:
        self.program = program
        self.inspector = Inspector(store)
        self.values: dict[int, Tensor] = {}
        self.types: dict[int, dict[str, Any]] = {}

    def decode(self, argument: Any) -> Any:
        if isinstance(argument, list):
            return [self.decode(item) for item in argument]
        if not isinstance(argument, dict):
            return argument
        if "value" in argument:
            return self.values[argument["value"]]
        if "float" in argument:
            return float(argument["float"])
        if "real" in argument:
            return complex(self.decode(argument["real"]), self.decode(argument["imag"]))
        if "function" in argument:
            name = argument["function"]
            owner = next(o for o in (operator, builtins, math, Tensor) if hasattr(o, name))
            return getattr(owner, name)(*self.decode(argument["of"]))
        name = argument["name"]
        return torch.device(name) if argument["kind"] == "device" else getattr(torch, name)

    def define(self, target: Any, result: Any) -> None:
        if isinstance(target, list):
            if len(target) != len(result):
                raise Unusable("the number of results has changed")
            for pair in zip(target, result):
                self.define(*pair)
        elif target is not None:
            if target["value"] in self.program["differentiable"]:
                result.requires_grad_()
            self.values[target["value"]] = result
            self.types[target["value"]] = self.inspector.type_of(result)

    def step(self, call: dict[str, Any]) -> None:
        op, context = self.program["ops"][call["op"]], call["context"]
        given = list(zip(op["parameters"], self.decode(call["arguments"])))
        args = [value for parameter, value in given if not parameter["keyword_only"]]
        kwargs = {parameter["name"]: value for parameter, value in given[len(args) :]}
        with contextlib.ExitStack() as stack:
            stack.enter_context(torch.set_grad_enabled(context["grad_enabled"]))
            if context["autocast"]:
                device = torch.device(self.program["bases"][0]["device"]).type
                stack.enter_context(torch.autocast(device, getattr(torch, context["autocast"])))
            result = find_op(op)(*args, **kwargs)
        count = len(call["results"])
        self.define(call["results"], result if count > 1 else [result][:count])


def evaluate(request: dict[str, Any]) -> dict[str, Any]:
    program, store = request["program"], Path(request["store"])
    probes = sorted(request["probes"], key=lambda probe: probe["before_call"])
    run = Evaluation(program, store)
    recorded, failure, position = [], None, 0
    try:
        torch.manual_seed(program["seed"])
        for base in program["bases"]:
            run.define({"value": base["id"]}, create(base, store))
        torch.manual_seed(program["seed"])
        for position, call in enumerate([*program["calls"], None]):
            for probe in (probe for probe in probes if probe["before_call"] == position):
                value = probe["value"]
                recorded.append(run.inspector.record(value, run.values[value], "intermediate", ""))
            if call is None or (probes and len(recorded) == len(probes)):
                break
            run.step(call)
    except Exception as error:
        failure = {"call": position, "message": first_line(error)}
    return {"failure": failure, "types": list(run.types.items()), "recorded": recorded}
