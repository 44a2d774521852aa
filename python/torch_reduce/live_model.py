"""A model in the caller's process, as files for the engine."""

from __future__ import annotations

import copy
import dataclasses
import inspect
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
import torch._dynamo
from torch.jit._serialization import load, save  # PyTorch 2.16 has no public names for them.

from .capture.compilation import Compilation, taken_apart
from .capture.definitions import NoSource
from .capture.in_process import capture
from .capture.neutral import make_neutral
from .capture.recorder import Recorder, tensors_in
from .capture.settings import Settings
from .common.errors import Unusable
from .judging.fault import users_tolerance
from .results import Error, Result, result_from
from .watch.live_call import fault_in_live_call
from .watch.snapshot import CannotCompare

# With any of these, what is under test is not this process's own torch.compile.
ELSEWHERE = ("setup", "python", "reference_device", "reference_dtype", "reference_python", "test")
TORCHSCRIPT = (torch.jit.ScriptModule, torch.jit.ScriptFunction)


def load_candidate(folder: Path) -> tuple[Any, tuple[Any, ...]]:
    inputs = torch.load(folder / "inputs.pt", weights_only=True)
    if (folder / "model.pt").exists():
        return load(folder / "model.pt"), inputs
    return torch.export.load(folder / "model.pt2"), inputs


def is_dynamos(backend: Any) -> bool:
    """Whether torch.compile means the same by it as `--backend` does. Ours for TVM is another."""
    names = set(torch._dynamo.list_backends(exclude_tags=())) - {"tvm"}
    return not isinstance(backend, str) or backend in names


def takes_as_keywords(model: Any, inputs: Mapping[Any, Any]) -> bool:
    if isinstance(model, TORCHSCRIPT):
        schema: Any = getattr(model, "forward", model).schema
        return inputs.keys() <= {parameter.name for parameter in schema.arguments}
    if isinstance(model, torch.export.ExportedProgram):
        signature: Any = model.module_call_graph[0].signature
        return inputs.keys() <= set(signature.forward_arg_names or inputs)
    try:
        inspect.signature(getattr(model, "forward", model)).bind(**inputs)
    except TypeError:
        return False
    except ValueError:  # Built-in functions have no signature.
        pass
    return True


def arguments_of(model: Any, inputs: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """A dict that does not name the model's parameters is its one argument."""
    if isinstance(inputs, Mapping) and takes_as_keywords(model, inputs):
        return (), dict(inputs)
    return (tuple(inputs) if isinstance(inputs, (tuple, list)) else (inputs,)), {}


class LiveModel:
    def __init__(self, model: Any, args: Any, config: dict[str, Any]) -> None:
        self.model, own = taken_apart(model)
        if getattr(model, "_compiled_call_impl", None) is not None:
            self.model = copy.copy(model)  # A copy of a module is not compiled.
        self.compilation = own or Compilation()
        if "backend" in config:  # It replaces the model's own, and that one's options.
            self.compilation = Compilation(str(config["backend"]))
        self.args, self.kwargs = arguments_of(self.model, args)
        self.config = config
        self.settings = Settings(self.compilation.keywords, already_set={})

    def write(self, folder: Path) -> dict[str, Any]:
        """Returns the options, with those that name the files."""
        if isinstance(self.model, TORCHSCRIPT):
            save(self.model, str(folder / "model.pt"))
            torch.save(self.kwargs or self.args, folder / "inputs.pt")
            devices = [str(x.device) for x in tensors_in((self.args, self.kwargs)) if not x.is_cpu]
            files = {"source": folder / "model.pt", "inputs": folder / "inputs.pt"}
            return {"device": (*devices, "cpu")[0], **self.config, **files}
        dynamic = bool(
            {**self.compilation.keywords, **self.config["compile_option"]}.get("dynamic")
        )
        try:
            recorder = Recorder(folder, has_setup="setup" in self.config)
            captured = capture(self.model, self.args, recorder, dynamic=dynamic, kwargs=self.kwargs)
        except Unusable as problem:
            raise Error(str(problem)) from None
        self.settings.apply_to(captured)
        make_neutral(captured)
        # The reports call the model by this file's name.
        name = getattr(self.model, "__name__", type(self.model).__name__)
        source = folder / f"{name if name.isidentifier() else 'model'}.capture"
        source.write_text(json.dumps(captured))
        try:
            backend = self.compilation.backend_option(folder)
        except NoSource:
            if any(name in self.config for name in ELSEWHERE) or self.changes_device():
                raise Error("the model's backend cannot be copied; name it as `backend`") from None
            backend = "eager"  # It is then tested in this process alone.
        return {"backend": backend, **self.config, "source": source}

    def changes_device(self) -> bool:
        if "device" not in self.config:
            return False
        weights = self.model.state_dict() if isinstance(self.model, torch.nn.Module) else {}
        devices = {x.device.type for x in tensors_in((self.args, self.kwargs, weights))}
        return (devices - {"cpu"} or {"cpu"}) != {torch.device(self.config["device"]).type}

    def compile(self, model: Any) -> Any:
        backend, options = self.compilation.backend, self.config["compile_option"]
        own = {name: value for name, value in self.compilation.keywords.items() if value}
        keywords = {**own, **options}
        if self.changes_device():
            # The workers have tested the backend there. What comes before it is alike everywhere.
            front = {name: keywords[name] for name in ("dynamic", "fullgraph") if name in keywords}
            uses_aot = backend == "inductor" or str(backend).startswith("aot_eager")
            return torch.compile(model, backend="aot_eager" if uses_aot else "eager", **front)
        return torch.compile(model, backend=backend, **keywords)

    def confirmed(self, result: Result, *, needs_graph: bool) -> Result:
        """A fault that needs something of this process must not pass for a match."""
        is_saved_form = isinstance(self.model, (*TORCHSCRIPT, torch.export.ExportedProgram))
        is_elsewhere = any(name in self.config for name in ELSEWHERE)
        if is_saved_form or is_elsewhere or not is_dynamos(self.compilation.backend):
            return result
        tolerance = users_tolerance(self.config.get("rtol"), self.config.get("atol"))
        try:
            fault = fault_in_live_call(
                self.model,
                self.compile,
                self.args,
                self.kwargs,
                tolerance,
                gradients=bool(self.config.get("grad")),
            )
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
        symptom = {**dataclasses.asdict(fault), "signature": fault.aspect}
        found = {"verdict": "mismatch", "message": fault.message, "symptom": symptom}
        return result_from({**result.json, **found}, "")
