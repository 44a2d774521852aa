"""Records and evaluates a Triton kernel. Triton's interpreter stands in for a GPU."""

import tempfile
from pathlib import Path

import torch
import triton
import triton.language as tl

from torch_reduce.capture.in_process import capture
from torch_reduce.capture.recorder import Recorder
from torch_reduce.worker.evaluating import evaluate


@triton.jit
def double_rows(data, step, COLUMNS: tl.constexpr):
    where = data + tl.program_id(0) * step + tl.arange(0, COLUMNS)
    tl.store(where, tl.load(where) + tl.load(data + step - 1))


def model(x):
    double_rows[lambda _: (x.size(0),)](x, x.stride(0), COLUMNS=4)


with tempfile.TemporaryDirectory() as store:
    program = capture(model, [torch.ones(2, 4)], Recorder(Path(store)), dynamic=False)["graph"]
    (op,) = program["ops"]
    print(op["spelling"], "writes", *(each["name"] for each in op["parameters"] if each["written"]))
    definitions = "\n".join(each["python"] for each in program["definitions"])
    for rows, step in ((2, 4), (3, 4), (1, 9)):
        code = f"double_rows[({rows},)](torch.ones(2, 4), {step}, COLUMNS=4)"
        steps = [{"call": 0, "code": code, "defines": [], "probes": []}]
        request = {"definitions": definitions, "statements": steps, "saved": [], "store": store}
        reply = evaluate({**request, "device": "cpu"})
        print((reply["failure"] or {"message": "in bounds"})["message"])
