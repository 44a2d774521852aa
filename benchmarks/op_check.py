"""The op check over PyTorch's OpInfo samples, and what it costs in a training run.

op_check.py samples [--dtype D] [--device D] [--reference-device D | --reference-python PATH]
torch-reduce check --reference-dtype float64 op_check.py -- training STEPS

Without a reference, `samples` takes float64. It lists each op that differs, forward or backward.
"""

import argparse
import contextlib
import itertools
import tempfile
import time
import warnings
from pathlib import Path
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

SAMPLES_OF_AN_OP = 6


def samples(given: argparse.Namespace) -> None:
    from torch.testing._internal.common_methods_invocations import op_db

    from torch_reduce.eager.check import OpCheck
    from torch_reduce.watch.event_log import EventLog, Request
    from torch_reduce.watch.watcher import Watcher

    found: set[tuple[str, str]] = set()

    def note(event: str, name: str, message: str) -> None:
        if (event, name) not in found:
            found.add((event, name))
            print(f"{event}: {name}, in {op.name}: {message[:150]}", flush=True)

    class Listing(EventLog):
        def tell(self, event: str, **fields: Any) -> None:
            if event in ("fault", "raised"):
                note(event, fields["place"].function, fields["fault"].message)
            elif event == "skipped":
                note(event, fields["place"].function, fields["reason"])
            elif event == "no reference":
                note(event, fields["op"], "")

        def halt(self) -> None:
            pass

    dtype = getattr(torch, given.dtype)
    reference = {"device": given.reference_device, "python": given.reference_python}
    with tempfile.TemporaryDirectory() as folder:
        events = Listing(Path(folder))
        check = OpCheck(Watcher(Request(op_reference=reference), events, None))
        ops = op_db[given.part :: given.parts]
        for op in (op for op in ops if op.supports_dtype(dtype, given.device)):
            trains = dtype in op.supported_backward_dtypes(given.device)
            inputs = op.sample_inputs(given.device, dtype, requires_grad=trains)
            for sample in itertools.islice(inputs, SAMPLES_OF_AN_OP):
                with check, contextlib.suppress(Exception):
                    results = tree_leaves(op(sample.input, *sample.args, **sample.kwargs))
                    roots = [x for x in results if getattr(x, "requires_grad", False)]
                    torch.autograd.backward(roots, [torch.randn_like(x) for x in roots])
    print(f"{events.counts['calls']} calls of {len(check.calls)} ops were compared")


def training(given: argparse.Namespace) -> None:
    import torchvision

    model = torchvision.models.get_model(given.model).to(given.device)
    optimizer = torch.optim.SGD(model.parameters(), 0.01, momentum=0.9)
    times = []
    for _ in range(given.steps + 1):
        x = torch.randn(given.batch, 3, given.side, given.side, device=given.device)
        target = torch.randint(1000, (given.batch,), device=given.device)
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(model(x), target)
        loss.backward()
        optimizer.step()
        loss.item()
        times.append(time.monotonic())
    Path("seconds.txt").write_text(f"{times[-1] - times[0]:.1f}\n")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["samples", "training"])
    parser.add_argument("steps", type=int, nargs="?", default=200)
    for name, default in {
        **{"device": "cpu", "dtype": "float32", "reference-device": "", "reference-python": ""},
        **{"model": "resnet50", "batch": 2, "side": 64, "part": 0, "parts": 1},
    }.items():
        parser.add_argument(f"--{name}", type=type(default), default=default)
    arguments = parser.parse_args()
    (samples if arguments.what == "samples" else training)(arguments)
