"""Writes graphs and calls down as programs that the reducer can take."""

from __future__ import annotations

import contextlib
import functools
import json
import tempfile
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Callable

from ..capture import in_process
from ..capture.compilation import Compilation
from ..capture.definitions import NoSource
from ..capture.encoding import require_dense
from ..capture.neutral import make_neutral
from ..capture.recorder import Recorder
from ..capture.settings import Settings
from ..capture.subclasses import record_below_subclasses
from ..common.errors import Unusable, cause_of, first_line
from ..judging.floats import inner_tensors
from .graph_check import GraphCheck
from .sites import Site

MOST_GRAPHS = 6


class Captures:
    def __init__(
        self,
        store: Path,
        folder: Path,
        already_set: dict[str, Any],
        log: Callable[[str], None],
        *,
        has_setup: bool,
    ) -> None:
        """Tensors go to `store`. Config entries that are `already_set` are not the program's."""
        self.store, self.folder, self.already_set, self.log = store, folder, already_set, log
        self.has_setup = has_setup
        self.files: list[dict[str, Any]] = []
        self.reasons: list[str] = []  # Why a capture is missing, or may lose a fault.
        self.symbolic: set[int] = set()  # The sizes that are dynamic in the graphs.

    def new_recorder(self) -> Recorder:
        return Recorder(self.store, has_setup=self.has_setup)

    @contextlib.contextmanager
    def noting_refusal(self) -> Iterator[None]:
        try:
            yield
        except Unusable as problem:
            self.reasons.append(str(problem))
        except Exception as error:
            if cause_of(error) == "cannot_write":
                self.reasons.append(f"its tensors could not be written: {first_line(error)}")
                return
            self.reasons.append("its ops could not be recorded")
            self.log(traceback.format_exc())

    def add_graph(self, check: GraphCheck, *, gradients: bool) -> None:
        if len(self.files) == MOST_GRAPHS:
            return
        global_state = check.replay.global_state
        with self.noting_refusal(), global_state.same_streams(), global_state.modes():
            tensors = check.snapshot.clones().tensors
            if check.replay.groups or check.graph.communicates or any(map(inner_tensors, tensors)):
                del tensors
                capture = record_below_subclasses(
                    check.replay.eager, lambda: check.snapshot.clones().tensors, self.new_recorder()
                )
                self.write(capture, check.graph.written_for, [], is_whole_call=False)
                return
            for tensor in tensors:
                require_dense(tensor)
            args, holding = check.arguments.filled(tensors)
            with holding:
                capture = check.graph.record(args, self.new_recorder(), gradients=gradients)
            positions = {id(tensor): position for position, tensor in enumerate(tensors)}
            values = {positions.get(each["original"], -1): each["id"] for each in capture["inputs"]}
            outputs = capture["graph"]["outputs"]
            steps = check.past.as_steps(values, outputs, gradients=gradients)
            self.symbolic |= {
                each["type"]["sizes"][dim]
                for each in capture["inputs"]
                for dim in capture["dynamic"].get(each["id"], ())
            }
            self.write(capture, check.graph.written_for, steps, is_whole_call=False)

    def add_whole_call(self, site: Site, args: Any, kwargs: dict[str, Any]) -> None:
        """Without Dynamo, which may be what misreads it. Only a rerun may make the call again."""
        with self.noting_refusal():
            capture = in_process.capture(
                functools.partial(site.plain, **kwargs) if kwargs else site.plain,
                args,
                self.new_recorder(),
                dynamic=bool(site.compilation.keywords.get("dynamic")),
                symbolic=self.symbolic,
            )
            self.write(capture, site.compilation, [], is_whole_call=True)

    def write(
        self,
        capture: dict[str, Any],
        compilation: Compilation,
        steps: list[Any],
        *,
        is_whole_call: bool,
    ) -> None:
        own = Path(tempfile.mkdtemp(prefix="graph-", dir=self.folder))
        settings = Settings(compilation.keywords, self.already_set)
        self.reasons += [f"{x} could not be copied; set it in --setup" for x in settings.left_out]
        self.reasons += capture["losses"]
        settings.apply_to(capture)
        make_neutral(capture)
        try:
            backend = compilation.backend_option(own)
        except NoSource:
            backend = ""
            self.reasons.append("its backend could not be copied; name it with --backend")
        (own / "capture.json").write_text(json.dumps(capture))
        self.files.append(
            {
                "file": str(own / "capture.json"),
                "backend": backend,
                "steps": steps,
                "is_whole_call": is_whole_call,
            }
        )

    def as_fields(self) -> dict[str, Any]:
        return {"captures": self.files, "reasons": list(dict.fromkeys(self.reasons))}
