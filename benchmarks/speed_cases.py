"""The models and faults of the speed benchmark."""

import shutil
import sys
from pathlib import Path
from typing import Any

import models
import torch

HERE = Path(__file__).parent
sys.path.insert(0, str(HERE / "corpus"))

import make  # noqa: E402

LARGE = {"resnet50": models.resnet50, "gpt2": models.gpt2_with_one_erf}
HOSTS = ("mlp", "resnet", "transformer")
CASES = [
    *(
        f"{case}:{host}"
        for case in ("vector_tail", "distant_pair", "size_threshold")
        for host in HOSTS
    ),
    "wrong_relu:resnet50",
    "wrong_erf:gpt2",
]


def corpus_case(case: str, host: str, device: str) -> make.Case:
    """A host such as transformer*10 is ten times deeper."""
    name, _, scale = host.partition("*")
    return make.Case(HERE / f"corpus/planted/{case}.py", name, int(scale or 1), device)


def build(case: str, host: str, device: str) -> tuple[torch.nn.Module, tuple[Any, ...]]:
    if host not in LARGE:
        return corpus_case(case, host, device).build()
    model, x = LARGE[host]()
    return model.to(device), (x.to(device),)


def write(case: str, host: str, device: str, folder: Path) -> None:
    """model.pt, inputs.pt and setup.py."""
    model, args = build(case, host, device)
    torch.jit._trace.trace(model, args, check_trace=False).save(folder / "model.pt")
    torch.save(args, folder / "inputs.pt")
    if host in LARGE:
        shutil.copy(HERE / f"faults/{case}.py", folder / "setup.py")
    else:
        source = make.inspect.getsource(corpus_case(case, host, device).bug.miscompile)
        (folder / "setup.py").write_text(make.SETUP.format(source, make.INSTALL["miscompile"]))
