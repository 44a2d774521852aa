"""Trained ResNet-50 and BERT in each deployed form, and what a check in C++ costs."""

import argparse
import json
import subprocess
import tempfile
import time
from pathlib import Path

import models
import torch
import torch._inductor
from torch.jit._trace import trace

import torch_reduce

SERVER = """import torch
from torch.jit._freeze import freeze, optimize_for_inference
from torch.jit._serialization import load

module, inputs = load("model.pt"), torch.load("inputs.pt")
with torch.no_grad():
    for form in (module, freeze(module), optimize_for_inference(module)):
        for _ in range(3):
            form(*inputs)
"""
FILES = ["model.pt", "--inputs", "inputs.pt"]
PACKAGE = ["package.pt2", "--reference", "exported.pt2"]
FORMS = {
    "a script that loads, freezes and optimises": ["serve.py"],
    "--backend torchscript, optimised": [
        *(*FILES, "--backend", "torchscript", "--compile-option", "optimize=true")
    ],
    "--backend libtorch, frozen": [
        *(*FILES, "--backend", "libtorch", "--compile-option", "freeze=true")
    ],
    "the package, from Python": PACKAGE,
    "the package, from C++": [*PACKAGE, "--backend", "libtorch"],
}


def write_forms(name: str, folder: Path, device: str) -> None:
    model, x = getattr(models, name)(pretrained=True)
    model, x = model.to(device), torch.cat([x, x]).to(device)
    with torch.no_grad():
        trace(model, x, check_trace=False).save(str(folder / "model.pt"))
        batch = torch.export.Dim("batch", min=2, max=6)
        program = torch.export.export(model, (x,), dynamic_shapes=({0: batch},))
        torch.export.save(program, folder / "exported.pt2")
        torch._inductor.aoti_compile_and_package(program, package_path=str(folder / "package.pt2"))
    torch.save((x,), folder / "inputs.pt")
    (folder / "serve.py").write_text(SERVER)


def alarms(tool: str, device: str) -> None:
    for name in ("resnet50", "bert"):
        with tempfile.TemporaryDirectory() as folder:
            write_forms(name, Path(folder), device)
            for form, arguments in FORMS.items():
                words = [tool, "check", "--json", "--device", device, *arguments]
                run = subprocess.run(words, cwd=folder, capture_output=True, text=True)
                said = json.loads(run.stdout)["verdict"] if run.returncode == 0 else run.stdout
                print(f"{name}, {form}: {said or run.stderr.splitlines()[-1]}", flush=True)


def cost_in_search(device: str) -> None:
    """Of the same reduction, whose checks call the model three times each."""
    layers = torch.nn.Conv2d(3, 8, 3), torch.nn.AvgPool2d(3, ceil_mode=True), torch.nn.Sigmoid()
    model, x = torch.nn.Sequential(*layers).eval().to(device), torch.randn(2, 3, 10, 10).to(device)
    options = {"compile_options": {"optimize": True}, "jobs": 1, "explain": False}
    for backend in ("torchscript", "libtorch"):
        steps: list[torch_reduce.Progress] = []
        with tempfile.TemporaryDirectory() as output:
            torch_reduce.reduce(
                model, [x], output=output, backend=backend, on_progress=steps.append, **options
            )
        first, *_, last = (step for step in steps if step.phase == "reducing")
        checks = last.checks - first.checks
        print(f"{backend}: {(last.seconds - first.seconds) / checks:.3f} s each of {checks} checks")


def cost(device: str, count: int = 40) -> None:
    """Each check has a new shape, and so a new trace. The first starts from an empty cache."""
    model = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.Tanh()).eval().to(device)
    for backend in ("torchscript", "libtorch"):
        with tempfile.TemporaryDirectory() as cache:
            seconds = []
            for rows in range(1, count + 2):
                start, x = time.monotonic(), torch.randn(rows, 8, device=device)
                torch_reduce.check(model, [x], backend=backend, cache=cache)
                seconds.append(time.monotonic() - start)
        later = sorted(seconds[1:])
        print(
            f"{backend}: first check {seconds[0]:.1f} s; then {later[count // 2]:.2f} s "
            f"({later[0]:.2f} to {later[-1]:.2f})"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["alarms", "cost"])
    parser.add_argument("--tool", default="torch-reduce")
    parser.add_argument("--device", default="cpu")
    given = parser.parse_args()
    if given.what == "alarms":
        alarms(given.tool, given.device)
    else:
        cost(given.device)
        cost_in_search(given.device)
