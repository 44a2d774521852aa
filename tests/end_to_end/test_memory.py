"""Large weights are held once. The CPU stands in for a GPU, with every tensor taken for large."""

import json
from pathlib import Path

import pytest
import torch
from helpers import FAULTS, run_python

import torch_reduce
from torch_reduce.capture.compilation import Compilation
from torch_reduce.common.tensor_files import fingerprint
from torch_reduce.watch import call as calls
from torch_reduce.watch.journal import Place
from torch_reduce.watch.rehearsals import Switch
from torch_reduce.watch.sites import Site
from torch_reduce.watch.trial import Trial


@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16, torch.int8])
@pytest.mark.parametrize("change", [torch.neg, lambda x: x.flip(0), lambda x: x.roll(4)])
def test_a_fingerprint_sees_a_write_that_keeps_the_sum(change, dtype):
    x = (torch.arange(101) - 50).to(dtype)
    assert fingerprint(x) == fingerprint(x.clone())
    assert fingerprint(x) != fingerprint(change(x))


def reads(x):
    return x * 2


def writes(x):
    return x.add_(1) * 0


def only_returns(x):
    return x * 0


@pytest.mark.parametrize(
    ("plain", "compiled", "kind", "left"),
    [
        (reads, reads, None, 1),
        (writes, writes, None, 2),
        (writes, only_returns, "mutation", 1),
        (only_returns, writes, "mutation", 2),
    ],
)
def test_parked_memory_is_judged_and_left_as_the_program_made_it(
    plain, compiled, kind, left, monkeypatch
):
    monkeypatch.setattr(calls, "LEAST_BYTES_TO_PARK", 0)
    monkeypatch.setattr(calls, "is_bulky", lambda _: True)
    x = torch.ones(8)
    call = calls.Call(Site(plain, compiled, Compilation()), (x,), {})
    (memory,) = call.state.memories.values()
    assert memory.is_borrowed
    trial = Trial(call, Place(), Switch(), None)
    judgement, _ = trial.forward(call.real_run(compiled(x), None), wants_figures=False)
    assert getattr(judgement.fault, "kind", None) == kind
    assert x.tolist() == [left] * 8
    assert memory.is_borrowed == (plain is compiled is reads)


def test_heavy_weights_are_not_written_for_each_edit_and_their_reproducer_runs():
    seen = []

    def look(progress):
        if progress.phase == "reducing" and not seen:
            seen.append({file.name for file in Path("reduced").iterdir()})
            seen.append(run_python("reduced/repro.py").stderr)

    result = torch_reduce.reduce(
        lambda x, table: (x @ table[:4, :4]).tanh(),
        [torch.randn(2, 4), torch.randn(4200, 4200)],
        backend=f"{FAULTS}/backends.py:wrong_tanh",
        explain=False,
        on_progress=look,
    )
    assert not seen[0] & {"data.pt", "inputs.pt"}
    assert "AssertionError" in seen[1]
    assert result.after == torch_reduce.Size(ops=1, elements=1)
    assert Path("reduced/model.pt").exists()
    assert json.loads(Path("reduced/result.json").read_text())["verified"]
