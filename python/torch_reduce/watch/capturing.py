"""Writes a call down as programs that the reducer can take, the likeliest to keep a fault first."""

from __future__ import annotations

import contextlib
import functools
import json
import math
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from ..capture import in_process
from ..capture.compilation import Compilation
from ..capture.copies import copied, undone
from ..capture.definitions import NoSource
from ..capture.fx_graph import record_graph
from ..capture.neutral import make_neutral
from ..capture.recorder import Recorder, tensors_in
from ..capture.settings import Settings
from ..common.errors import Unusable, first_line
from .call import Call, Run
from .differences import Gap
from .graphs import Graph, Mode
from .journal import Request
from .rehearsals import Switch, without_new_compiles
from .state import CannotCompare

MOST_GRAPHS = 6


def gap_of(graph: Graph, args: Sequence[Any], spared: set[int], *, gradients: bool) -> float:
    """Roughly how wrong the graph is by itself."""

    def results(function: Any) -> list[torch.Tensor]:
        given = copied(list(args), spared)
        with undone(graph.module):
            outputs = tensors_in(function(*given))
        roots = [x for x in outputs if x.requires_grad and gradients]
        leaves = [x for x in tensors_in(given) if x.requires_grad]
        seeds = [torch.arange(x.numel()).cos().view(x.shape).to(x) for x in roots]
        found = torch.autograd.grad(roots, leaves, seeds, materialize_grads=True) if roots else ()
        return [x.detach() for x in (*outputs, *tensors_in(given), *found)]

    try:
        pairs = zip(results(graph.module), results(graph.aligned or graph.compiled))
        return max(Gap.between(want, got).overall for want, got in pairs)
    except Exception:
        return math.inf


def name_real_tensors(capture: dict[str, Any], run: Run) -> None:
    for recorded in capture["inputs"]:
        recorded["original"] = run.real_ids.get(recorded["original"])


class Captures:
    def __init__(self, call: Call, switch: Switch, request: Request, set_by_setup: dict[str, Any]):
        self.call, self.switch, self.set_by_setup = call, switch, set_by_setup
        self.request = request
        self.found: list[tuple[float, dict[str, Any], Compilation]] = []
        self.reasons: list[str] = []  # Why a capture is missing, or may lose a fault.
        call.may_write_anywhere = True

    def new_recorder(self) -> Recorder:
        return Recorder(Path(self.request.store), has_setup=bool(self.request.setup))

    @contextlib.contextmanager
    def noting_refusal(self) -> Any:
        try:
            yield
        except (Unusable, CannotCompare) as problem:
            self.reasons.append(str(problem))
        except Exception as error:
            self.reasons.append(f"recording it raises {type(error).__name__}: {first_line(error)}")

    def add_graphs(self, only: list[Graph] | None, *, gradients: bool) -> None:
        """With `only`, the program goes on afterwards, so Dynamo must compile nothing."""
        seen: dict[Graph, Any] = {}
        spared: set[int] = set()

        def record(graph: Graph, args: Sequence[Any]) -> None:
            # The whole call keeps the backward of such a function, which a graph has lost.
            lacks_backward = gradients and any(
                "autograd_function" in str(node.target) for node in graph.module.graph.nodes
            )
            if graph not in seen and (not lacks_backward if only is None else graph in only):
                seen[graph] = None
                with self.noting_refusal(), undone(graph.module):
                    spared.update(self.call.unwritten_bulk(run))
                    given = copied(list(args), spared)
                    capture = record_graph(graph.module, given, self.new_recorder())
                    name_real_tensors(capture, run)
                    seen[graph] = capture, copied(list(args), spared)

        compiled = self.call.site.compiled
        function = compiled if only is None else without_new_compiles(compiled)
        self.switch.record = record
        mode = self.switch.set_to(Mode.RECORDED)
        with self.noting_refusal(), self.call.on_twins() as (run, args, kwargs), mode:
            self.call.run_into(
                run, lambda: function(*args, **kwargs), is_plain=False, for_backward=False
            )
        recorded = {graph: pair for graph, pair in seen.items() if pair}
        for graph, (capture, args) in recorded.items():
            is_ranked = only is None and len(recorded) > 1
            with self.call.ambient.modes():
                gap = gap_of(graph, args, spared, gradients=gradients) if is_ranked else 0
            self.found.append((gap, capture, graph.compilation))
        if only is None:
            self.found = sorted(self.found, key=lambda entry: -entry[0])[:MOST_GRAPHS]

    def add_whole_call(self) -> None:
        """Without Dynamo, which may be what misreads it."""
        site = self.call.site
        dynamic = bool(site.compilation.keywords.get("dynamic"))
        symbolic = {
            recorded["type"]["sizes"][dim]
            for _, graph, _ in self.found
            for recorded in graph["inputs"]
            for dim in graph["dynamic"].get(recorded["id"], ())
        }
        if self.call.past and site.compilation.keywords.get("dynamic") is None:
            symbolic |= self.call.past.varying_sizes(self.call.state)
        with self.noting_refusal(), self.call.on_twins() as (run, args, kwargs):
            with (
                self.switch.set_to(Mode.PLAIN),
                self.call.ambient.modes(),
                site.history.activations.dropped(),
            ):
                function = functools.partial(site.plain, **kwargs) if kwargs else site.plain
                capture = in_process.capture(
                    function, args, self.new_recorder(), dynamic=dynamic, symbolic=symbolic
                )
            name_real_tensors(capture, run)
            self.found.append((0, capture, site.compilation))

    def add_steps(self, *, gradients: bool) -> None:
        past, state = self.call.past, self.call.state
        if past is None:
            return
        for _, capture, _ in self.found:
            values = {recorded["original"]: recorded["id"] for recorded in capture["inputs"]}
            outputs = capture["program"]["outputs"]
            capture["steps"] = past.as_steps(state, values, outputs, gradients=gradients)

    def write(self, folder: Path) -> dict[str, Any]:
        files = []
        for _, capture, compilation in self.found:
            own = Path(tempfile.mkdtemp(dir=folder))
            with self.call.ambient.modes():
                settings = Settings(compilation.keywords, self.set_by_setup)
            self.reasons += [
                f"{x} could not be copied; set it in --setup" for x in settings.left_out
            ]
            self.reasons += capture["losses"]
            settings.apply_to(capture)
            make_neutral(capture)
            try:
                backend = compilation.backend_option(own)
            except NoSource:
                backend = ""
                self.reasons.append("its backend could not be copied; name it with --backend")
            (own / "capture.json").write_text(json.dumps(capture))
            files.append(
                {
                    "file": str(own / "capture.json"),
                    "backend": backend,
                    "steps": capture.pop("steps", []),
                }
            )
        return {"captures": files, "reasons": list(dict.fromkeys(self.reasons))}
