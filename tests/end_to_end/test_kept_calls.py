"""Graphs that keep a definition: a body, a class, a custom op or a kernel."""

import os
from pathlib import Path

import kept_models
import pytest
import torch
from helpers import FAULTS, result_of, run_python

import torch_reduce
from torch_reduce.capture import in_process
from torch_reduce.capture.recorder import Recorder

IN_BODIES = f"{FAULTS}/backends.py:wrong_tanh_in_bodies"
REGIONS = ["cond", "while_loop", "scan", "associative_scan", "checkpoint", "flex_attention"]


def inputs(requires_grad=False):
    return [torch.randn(4, 6), torch.randn(6, 6).requires_grad_(requires_grad)]


def model_with(name):
    return kept_models.buried(getattr(kept_models, f"with_{name}"))


def script_with(name, cache, ending=""):
    Path("script.py").write_text(
        Path(kept_models.__file__).read_text()
        + "w = torch.randn(6, 6, requires_grad=BACKWARD)\n".replace("BACKWARD", str(bool(ending)))
        + f"torch.compile(buried(with_{name}))(torch.randn(4, 6), w){ending}\n"
    )
    return ["script.py", "--backend", IN_BODIES, "--cache", cache, "--no-explain", "--jobs", "1"]


@pytest.mark.parametrize("name", [*REGIONS, "function", "custom_op"])
def test_a_sound_compiler_is_cleared(name):
    trains = name in ("checkpoint", "function", "custom_op")
    result = torch_reduce.check(model_with(name), inputs(trains), backend="aot_eager", grad=trains)
    assert result.verdict == "match"


@pytest.mark.parametrize(
    "name",
    [
        name if name == "flex_attention" else pytest.param(name, marks=pytest.mark.slow)
        for name in REGIONS
        if name != "checkpoint"
    ],
)
def test_a_fault_in_a_body_ends_as_that_call(name, cache):
    result = result_of(*script_with(name, cache))
    assert (result["form"], result["verified"]) == ("graph", True)
    assert name in [op["op"] for op in result["program"]["ops"]]
    assert result["after"]["ops"] <= 2
    assert result["after"]["elements"] <= 8
    assert "tanh" in result["reproducer"]
    assert "higher_order." not in result["reproducer"]
    assert not Path("reduced/model.pt").exists()
    assert f"No model.pt was written: it keeps a call of {name}." in (result["notes"])


def test_the_same_body_in_every_layer_is_one_kind_of_call(tmp_path):
    class Layer(torch.nn.Module):
        def __init__(self, function):
            super().__init__()
            self.function = function

        def forward(self, x):
            return torch.cond(x.sum() > 0, lambda x: self.function(x), torch.neg, [x])

    model = torch.nn.Sequential(Layer(torch.sin), Layer(torch.sin), Layer(torch.cos))
    program = in_process.capture(model, [torch.ones(2)], Recorder(tmp_path), dynamic=False)["graph"]
    assert [op["overload"] for op in program["ops"] if op["name"] == "kept::cond"] == [
        "0",
        "0",
        "1",
    ]


@pytest.mark.slow
def test_a_run_with_a_body_resumes(cache):
    options = {"backend": IN_BODIES, "cache": cache, "explain": False, "jobs": 1}
    first = torch_reduce.reduce(model_with("scan"), inputs(), **options)
    assert "def combine_fn(carry, item):" in first.json["reproducer"]
    assert (
        torch_reduce.reduce("reduced", cache=cache).json["reproducer"] == first.json["reproducer"]
    )


def test_a_call_that_the_fault_does_not_need_is_inlined():
    backend = f"{FAULTS}/backends.py:wrong_tanh_anywhere"
    result = torch_reduce.reduce(model_with("checkpoint"), inputs(), backend=backend, explain=False)
    assert result.after == torch_reduce.Size(ops=1, elements=1)
    assert Path("reduced/model.pt").exists()


def test_the_backward_of_a_function_is_under_test():
    elsewhere = {"backend": IN_BODIES, "grad": True}  # So that the capture alone is checked.
    assert torch_reduce.check(model_with("function"), inputs(True), **elsewhere).kind == "gradient"


@pytest.mark.slow
def test_source_passes_shorten_a_kept_class(cache):
    result = result_of(*script_with("function", cache, ".sum().backward()"))
    assert (result["form"], result["symptom"]["kind"]) == ("graph", "gradient")
    assert "def backward" in result["reproducer"]
    assert result["after"]["ops"] == 1
    assert result["after"]["lines"] <= 22


@pytest.mark.slow
def test_a_custom_op_needs_no_setup_file():
    backend = f"{FAULTS}/backends.py:wrong_custom_op"
    result = torch_reduce.reduce(model_with("custom_op"), inputs(), backend=backend, explain=False)
    assert result.json["verified"]
    assert result.after == torch_reduce.Size(ops=1, elements=1)
    assert "custom_op('mine::squash'" in result.reproducer.read_text().replace('"', "'")


def test_a_kernel_may_not_leave_its_tensors():
    pytest.importorskip("triton")
    run = run_python(
        Path(__file__).parent / "programs/kernel_bounds.py",
        env={**os.environ, "TRITON_INTERPRET": "1"},
    )
    assert run.stdout.splitlines() == [
        "double_rows[({grid0},)]({data}, {step}, COLUMNS={COLUMNS}{*}) writes data",
        "in bounds",
        "a kernel writes outside its tensors",
        "a kernel reads outside its tensors",
    ], run.stderr
