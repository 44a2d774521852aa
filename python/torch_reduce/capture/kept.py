"""Writes down a call whose definition stays: docs/formats.md describes its form."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Callable

import torch
from torch import Tensor

from ..common.errors import Unusable, first_line
from ..internals.core import no_dispatch_modes, storage_key
from .builder import BodyBuilder, Json
from .copies import gpus_in_use
from .definitions import Definitions, NoSource
from .encoding import encode
from .recorder import Recorder, tensors_in

# An unrolled scan can be far longer than the model around it.
MOST_PLAIN_OPS = 2000


class CannotKeep(Exception):
    """The message says why, to follow "cannot be kept:"."""


@dataclass
class Body:
    parameter: str
    builder: BodyBuilder
    graph: Json
    name: str = ""
    signature: str = ""
    returns: str = ""
    wrapper: str = ""
    is_optional: bool = False


@dataclass
class KeptCall:
    name: str
    spelling: str
    fields: dict[str, Any] = field(default_factory=dict)
    keywords: dict[str, tuple[Any, Any]] = field(default_factory=dict)  # With their defaults.
    bodies: list[Body] = field(default_factory=list)
    written: set[int] = field(default_factory=set)  # Storages.
    draws: bool = False


def fields_named(stem: str, values: Any) -> tuple[dict[str, Any], str]:
    """A field for each value, and all of them as a spelling lists them."""
    fields = {f"{stem}{i}": value for i, value in enumerate(values)}
    return fields, ", ".join(f"{{{name}}}" for name in fields)


@contextlib.contextmanager
def defining(recorder: Recorder) -> Iterator[Definitions]:
    """All of the block's definitions are kept, or none."""
    definitions = recorder.definitions.copy()
    try:
        with no_dispatch_modes():
            yield definitions
    except NoSource as error:
        raise CannotKeep("it uses something that cannot be written as Python") from error
    if definitions.clashes_with_reproducer():
        raise CannotKeep("it uses a name that a reproducer needs")
    recorder.definitions = definitions


def require_plain_arguments(arguments: Any) -> None:
    try:
        encode(arguments, id)
    except Unusable as error:
        raise CannotKeep(str(error)) from error


def record_body(
    recorder: Recorder, parameters: dict[str, Tensor], function: Callable[[], Any]
) -> tuple[BodyBuilder, Json, Any]:
    """Its builder, its graph and its result. `parameters` must be distinct tensors."""
    usual = recorder.context()
    builder = BodyBuilder(recorder.builder, parameters)
    with recorder.writing_on(builder):
        result = function()
    return builder, builder.finish(tensors_in(result), usual), result


def sample_body(
    recorder: Recorder, parameters: dict[str, Tensor], function: Callable[[], Any]
) -> tuple[BodyBuilder, Json, Any]:
    """The same for a body that need not run on these values, such as a branch not taken."""
    try:
        return record_body(recorder, parameters, function)
    except (RuntimeError, IndexError) as error:
        raise CannotKeep(f"a body raises {first_line(error)}") from error


def streams() -> list[bytes]:
    with no_dispatch_modes():
        states = [torch.get_rng_state(), *map(torch.cuda.get_rng_state, gpus_in_use())]
        return [bytes(state.tolist()) for state in states]


def run_plainly(
    recorder: Recorder,
    call: KeptCall,
    function: Callable[[], Any],
    most_ops: float = MOST_PLAIN_OPS,
) -> Any:
    """Computes the call's result, and records how as its plain equivalent."""
    for tensor in tensors_in(call.fields):  # An input is recorded as it was before.
        recorder.value_of(tensor)
    before, writes = streams(), len(recorder.writes)
    builder, graph, result = record_body(recorder, {}, function)
    call.draws = streams() != before
    call.written |= set(recorder.writes[writes:])
    if len(builder.calls) <= most_ops:
        call.bodies.append(Body("plain", builder, graph))
    return result


def without_origins(part: Any) -> Any:
    """Every layer of a model is another origin for the same body."""
    if isinstance(part, dict):
        return {key: without_origins(value) for key, value in part.items() if key != "origin"}
    return list(map(without_origins, part)) if isinstance(part, list) else part


def write_down(recorder: Recorder, call: KeptCall, results: list[Any]) -> None:
    """`results` are as the call's spelling returns them: one item, or those of a tuple."""
    parameters, arguments = [], []

    def add(name: str, value: Any, **traits: Any) -> None:
        written = [x for x in tensors_in(value) if storage_key(x) in call.written]
        usual = {"keyword_only": False, "optional": False, "written": bool(written)}
        parameters.append({"name": name, **usual, **traits})
        arguments.append(encode(value, recorder.value_of))
        recorder.note_writes(written)

    for name, value in call.fields.items():
        add(name, value)
        # A body's wrapper may be written where there are no tensors to read sizes from.
        arguments[-1] = arguments[-1] if call.bodies else recorder.with_symbols(arguments[-1])
    for body in call.bodies:
        traits = {"keyword_only": True, "optional": True, "default": None}
        add(body.parameter, list(body.builder.reads.values()), **traits if body.is_optional else {})
    for name, (value, default) in call.keywords.items():
        add(name, value, keyword_only=True, default=default)
    texts = ("parameter", "name", "signature", "returns", "wrapper")
    bodies = [
        {"reads": list(body.builder.reads), "graph": body.graph}
        | {key: getattr(body, key) for key in texts}
        for body in call.bodies
    ]
    # Calls with other bodies are other ops.
    variety = str(
        [call.spelling, [without_origins(body["graph"]) for body in bodies if body["name"]]]
    )
    op = {
        "name": f"kept::{call.name}",
        "overload": str(recorder.varieties.setdefault(variety, len(recorder.varieties))),
        "random": call.draws,
        "parameters": parameters,
        "spelling": call.spelling,
    }
    recorder.append(object(), op, arguments, results, bodies=bodies, readable=True)
