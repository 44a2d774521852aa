"""A worker's check of a package against its exported program."""

from __future__ import annotations

import dataclasses
import functools
import importlib
import itertools
import sys
from pathlib import Path
from typing import Any, Callable, TypedDict

import torch
import torch._inductor

from ..capture.copies import copied
from ..capture.exported import arguments_for, flat_arguments, load_exported
from ..capture.package_files import holds_weights_of, is_package, settings_in
from ..capture.recorder import tensors_in
from ..common.errors import Unusable, cause_of, first_line
from ..common.protocol import Channel
from ..internals.core import tree_unflatten
from ..judging.fault import users_tolerance
from ..judging.judge import Judgement
from ..watch.event_log import Place
from ..watch.exported_sites import Reference, compilation
from ..watch.graph_check import EagerRaises, GraphCheck
from ..watch.graphs import Graph
from .package_sizes import Arguments, at_other_sizes, examples_of


class PackageRequest(TypedDict):
    package: str
    reference: str
    inputs: str  # Empty for the program's own examples.
    latest_inputs: str  # Written before each call.
    libtorch: str | None  # None to run it from Python, and empty for this PyTorch's.
    rebuild: str  # If not empty, a package is built there, and checked in the other's place.
    rtol: float | None
    atol: float | None


def load_in_cpp(file: str, libtorch: str, program: Any) -> Callable[..., Any]:
    sys.path.append(str(Path(__file__).parent.parent / "backends"))
    run = importlib.import_module("libtorch").loaded({"package": file}, libtorch)

    def call(*args: Any, **kwargs: Any) -> Any:
        outputs = run(*tensors_in(flat_arguments(program, args, kwargs)))
        return tree_unflatten(list(outputs), program.call_spec.out_spec)

    return call


def load_package(file: str, libtorch: str | None, program: Any) -> Any:
    if not is_package(file):
        raise Unusable(
            f"{file} is no AOTInductor package. Give the package first, and its exported program "
            "as --reference."
        )
    try:
        if libtorch is not None:
            return load_in_cpp(file, libtorch, program)
        return torch._inductor.aoti_load_package(file)
    except RuntimeError as error:
        raise Unusable(
            f"the package {file} does not load here: {first_line(error)} It needs the PyTorch that "
            "built it or a later one (see --python), its device, and its custom ops (see --setup)."
        ) from error


def as_exported(program: Any, flat: list[Any]) -> Arguments:
    """In the containers and on the devices that it takes."""
    examples = examples_of(program)
    placed = [x.to(y.device) if torch.is_tensor(x) else x for x, y in zip(flat, examples)]
    args, kwargs = tree_unflatten(placed, program.call_spec.in_spec)
    return args, kwargs


def judged_call(check: GraphCheck, call: Callable[[], Any], channel: Channel) -> Judgement:
    """Raises EagerRaises, before the package has seen inputs that it need not take."""
    channel.announce("reference")
    eager = check.reference()
    channel.announce("subject")
    try:
        result = call()
    except Exception as error:
        if cause_of(error):
            raise
        return check.raising(error)
    channel.announce("judging")
    return check.forward(check.real_run(result), eager)


def check_package(channel: Channel, request: PackageRequest) -> dict[str, Any]:
    program = load_exported(request["reference"])
    given = as_exported(
        program, flat_arguments(program, *arguments_for(program, request["inputs"]))
    )
    file = request["package"]
    answer: dict[str, Any] = {"verdict": "match", "symptoms": [], "message": "", "calls": 0}
    if request["rebuild"]:
        file = torch._inductor.aoti_compile_and_package(program, package_path=request["rebuild"])
        theirs, ours = settings_in(request["package"]), settings_in(file)
        answer["only_in_package"] = sorted(theirs - ours)
        answer["only_in_rebuild"] = sorted(ours - theirs)
        holds_them = holds_weights_of(request["package"], program)
        answer["lacks_weights"] = not holds_them and bool(holds_weights_of(file, program))
    package = load_package(file, request["libtorch"], program)
    reference = Reference(program.module())
    graph = Graph(reference, compilation())
    tolerance = users_tolerance(request["rtol"], request["atol"])
    takes_tuple = type(next(iter(given[0]), None)) is tuple  # It would be taken for that one.
    others = () if request["rebuild"] else at_other_sizes(program, given)
    for args, kwargs in map(copied, itertools.chain([given], others)):
        flat = flat_arguments(program, args, kwargs)
        torch.save(list(flat) if takes_tuple else tuple(flat), request["latest_inputs"])
        try:
            with torch.no_grad():
                check = GraphCheck(graph, (args, kwargs), Place(), tolerance)
                judgement = judged_call(check, functools.partial(package, *args, **kwargs), channel)
        except EagerRaises as error:
            if not answer["calls"]:
                raise Unusable(f"the inputs do not fit the exported program: {error}") from error
            continue
        reference.advance()
        answer["calls"] += 1
        if judgement.fault is not None:
            shapes = ", ".join(str(list(x.shape)) for x in tensors_in(flat))
            judgement.fault.message += f", with inputs of the shapes {shapes}"
            return answer | {
                "verdict": "mismatch",
                "symptoms": [dataclasses.asdict(judgement.fault)],
            }
        if judgement.exceeds_default and not tolerance:
            answer |= {"verdict": "noise", "message": judgement.noise}
    return answer
