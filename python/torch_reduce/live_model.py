"""A model in the caller's process, as files for the engine."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import torch
import torch._inductor.config

from .capture.in_process import capture
from .capture.recorder import tensors_in
from .capture.settings import Settings
from .capture.trial import Gap, observe
from .results import Error, Result
from .worker.errors import Unusable, first_line

# With any of these, what is under test is not this process's own torch.compile.
ELSEWHERE = ("backend", "setup", "python", "device", "reference_device", "test", "rtol", "atol")
TORCHSCRIPT = (torch.jit.ScriptModule, torch.jit.ScriptFunction)


def load_candidate(folder: Path) -> tuple[Any, tuple[Any, ...]]:
    module = torch.jit.load(folder / "model.pt")
    return module, torch.load(folder / "inputs.pt", weights_only=True)


class LiveModel:
    def __init__(self, model: Any, args: Any, config: dict[str, Any]) -> None:
        # Of a compiled module or function, the original is meant.
        self.model = getattr(
            model, "_orig_mod", getattr(model, "_torchdynamo_orig_callable", model)
        )
        self.args = tuple(args) if isinstance(args, (tuple, list)) else (args,)
        self.config = config
        self.settings = Settings({}, already_set={})

    def write(self, folder: Path) -> dict[str, Any]:
        """Returns the options, with those that name the files."""
        if isinstance(self.model, TORCHSCRIPT):
            torch.jit.save(self.model, str(folder / "model.pt"))
            torch.save(self.args, folder / "inputs.pt")
            devices = [str(x.device) for x in tensors_in(self.args) if not x.is_cpu]
            files = {"source": folder / "model.pt", "inputs": folder / "inputs.pt"}
            return {"device": (*devices, "cpu")[0], **self.config, **files}
        dynamic = bool(self.config["compile_option"].get("dynamic"))
        try:
            captured = capture(self.model, self.args, folder, dynamic=dynamic)
        except Unusable as problem:
            raise Error(str(problem)) from None
        self.settings.apply_to(captured)
        # The reports call the model by this file's name.
        name = getattr(self.model, "__name__", type(self.model).__name__)
        source = folder / f"{name if name.isidentifier() else 'model'}.capture"
        source.write_text(json.dumps(captured))
        return {**self.config, "source": source}

    def confirm(self, result: Result) -> None:
        """A fault that needs something of this process must not pass for a match."""
        is_saved_form = isinstance(self.model, (*TORCHSCRIPT, torch.export.ExportedProgram))
        if is_saved_form or any(name in self.config for name in ELSEWHERE):
            return
        gradients = bool(self.config.get("grad"))
        expected = observe(self.model, self.model, self.args, gradients=gradients)
        try:
            with torch._inductor.config.patch(fallback_random=True):
                compiled = torch.compile(self.model, **self.config["compile_option"])
                actual = observe(compiled, self.model, self.args, gradients=gradients)
        except Exception as error:
            fault = f"it raises {type(error).__name__}: {first_line(error)}"
        else:
            gap = Gap.between(expected, actual)
            if not gap.contradicts(result.json):
                return
            fault = f"it differs from eager by {gap.absolute:.3g}"
        changes = ", ".join(self.settings.left_out) or "the compiler"
        raise Error(
            f"the original fails, but no capture of it keeps the fault: {fault}. "
            f"If this process changes {changes}, do that in a file given as `setup`."
        )
