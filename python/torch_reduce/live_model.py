"""A model in the caller's process, as files for the engine."""

from __future__ import annotations

import copy
import dataclasses
import json
from pathlib import Path
from typing import Any

import torch
import torch._dynamo
from torch.jit._serialization import load, save  # PyTorch 2.16 has no public names for them.

from .capture.compilation import Compilation, taken_apart
from .capture.definitions import NoSource
from .capture.in_process import capture
from .capture.recorder import Recorder, tensors_in
from .capture.settings import Settings
from .common.errors import Unusable
from .results import Error, Result, result_from
from .watch.one_call import fault_in_one_call
from .watch.sites import Site
from .watch.state import CannotCompare

# With any of these, what is under test is not this process's own torch.compile.
ELSEWHERE = ("backend", "setup", "python", "device", "reference_device", "test", "rtol", "atol")
TORCHSCRIPT = (torch.jit.ScriptModule, torch.jit.ScriptFunction)


def load_candidate(folder: Path) -> tuple[Any, tuple[Any, ...]]:
    inputs = torch.load(folder / "inputs.pt", weights_only=True)
    if (folder / "model.pt").exists():
        return load(folder / "model.pt"), inputs
    return torch.export.load(folder / "model.pt2"), inputs


class LiveModel:
    def __init__(self, model: Any, args: Any, config: dict[str, Any]) -> None:
        self.model, own = taken_apart(model)
        if getattr(model, "_compiled_call_impl", None) is not None:
            self.model = copy.copy(model)  # A copy of a module is not compiled.
        self.compiled = model if own else None
        # A backend that the caller names replaces the model's own, and that one's options.
        self.compilation = own if own and "backend" not in config else Compilation()
        self.args = tuple(args) if isinstance(args, (tuple, list)) else (args,)
        self.config = config
        self.settings = Settings(self.compilation.keywords, already_set={})

    def write(self, folder: Path) -> dict[str, Any]:
        """Returns the options, with those that name the files."""
        if isinstance(self.model, TORCHSCRIPT):
            save(self.model, str(folder / "model.pt"))
            torch.save(self.args, folder / "inputs.pt")
            devices = [str(x.device) for x in tensors_in(self.args) if not x.is_cpu]
            files = {"source": folder / "model.pt", "inputs": folder / "inputs.pt"}
            return {"device": (*devices, "cpu")[0], **self.config, **files}
        dynamic = bool(
            {**self.compilation.keywords, **self.config["compile_option"]}.get("dynamic")
        )
        try:
            recorder = Recorder(folder, has_setup="setup" in self.config)
            captured = capture(self.model, self.args, recorder, dynamic=dynamic)
        except Unusable as problem:
            raise Error(str(problem)) from None
        self.settings.apply_to(captured)
        # The reports call the model by this file's name.
        name = getattr(self.model, "__name__", type(self.model).__name__)
        source = folder / f"{name if name.isidentifier() else 'model'}.capture"
        source.write_text(json.dumps(captured))
        try:
            backend = self.compilation.backend_option(folder)
        except NoSource:
            if any(name in self.config for name in ELSEWHERE):
                raise Error("the model's backend cannot be copied; name it as `backend`") from None
            backend = "eager"  # It is then tested in this process alone.
        return {"backend": backend, **self.config, "source": source}

    def confirmed(self, result: Result, *, needs_graph: bool) -> Result:
        """A fault that needs something of this process must not pass for a match."""
        is_saved_form = isinstance(self.model, (*TORCHSCRIPT, torch.export.ExportedProgram))
        if is_saved_form or any(name in self.config for name in ELSEWHERE):
            return result
        options = self.config["compile_option"]
        compiled = self.compiled
        if compiled is None or options:
            keywords = {**self.compilation.keywords, **options}
            given = {name: value for name, value in keywords.items() if value}
            compiled = torch.compile(
                self.model, backend=self.compilation.backend, **{**given, **options}
            )
        try:
            site = Site(self.model, compiled, self.compilation)
            fault = fault_in_one_call(site, self.args, gradients=bool(self.config.get("grad")))
        except CannotCompare as reason:
            raise Error(f"cannot compare the model with its compiled form: {reason}") from None
        if fault is None:
            return result
        if needs_graph:
            changes = ", ".join(self.settings.left_out) or "the compiler"
            raise Error(
                f"the original fails, but no capture of it keeps the fault: {fault.message}. "
                f"If this process changes {changes}, do that in a file given as `setup`."
            )
        symptom = {**dataclasses.asdict(fault), "runs": 1, "failing_runs": 1}
        found = {"verdict": "mismatch", "message": fault.message, "symptom": symptom}
        return result_from({**result.json, **found}, "")
