"""What else can be under test."""

import sys
from pathlib import Path

import models
import pytest
import torch
from helpers import (
    FAULTS,
    HAS_TANH,
    around_tanh,
    command,
    corpus_case,
    old_python,
    refusal,
    result_of,
    save,
)

import torch_reduce

slow = pytest.mark.slow


def test_a_sound_compiler_leaves_nothing_to_reduce(cache):
    model = save(around_tanh, torch.randn(4, 6))
    assert result_of(*model, "--backend", "eager", status=3)["verdict"] == "match"
    assert not Path("reduced/repro.py").exists()


def test_the_users_own_test():
    result = result_of(*save(around_tanh, torch.randn(4, 6)), *HAS_TANH)
    assert result["after"].items() >= {"ops": 1, "elements": 1}.items()


def test_a_test_must_accept_the_original():
    assert "does not accept" in refusal(*save(around_tanh, torch.randn(4, 6)), "--test", "false")


def test_the_users_own_backend_is_copied_beside_the_reproducer():
    backend = f"{FAULTS}/backends.py:noisy"
    result = torch_reduce.reduce(around_tanh, [torch.randn(4, 6)], backend=backend, explain=False)
    assert result.after.ops == 1
    assert result.json["verified"]
    assert Path("reduced/backends.py").exists()


@pytest.mark.parametrize(
    "action", [torch_reduce.check, pytest.param(torch_reduce.reduce, marks=slow)]
)
def test_aot_inductor(action, cache):
    options = {"setup": FAULTS / "wrong_tanh.py", "explain": False, "cache": cache}
    result = action(lambda x: x.sin().tanh(), [torch.ones(2)], backend="aoti", **options)
    assert result.kind == "value"
    if action is torch_reduce.reduce:
        assert result.after.ops == 1
        assert result.json["verified"]


TORCHSCRIPT = ["--backend", "torchscript", "--device", "cpu"]


def test_the_cpu_fuser_runs_only_where_it_is_asked_for():
    model = save(lambda a, b: (a / b).round(), torch.tensor([1.0, 5.0]), torch.full((2,), 2.0))
    assert result_of("check", *model, *TORCHSCRIPT)["verdict"] == "match"
    fusing = [*TORCHSCRIPT, "--compile-option", "cpu_fuser=true"]
    assert result_of("check", *model, *fusing, status=1)["symptom"]["kind"] == "value"


def test_a_fault_of_optimize_for_inference_is_put_down_to_its_pass():
    layers = torch.nn.Conv2d(1, 2, 1), torch.nn.AvgPool2d(3, ceil_mode=True), torch.nn.Sigmoid()
    model = save(torch.nn.Sequential(*layers).eval(), torch.randn(1, 1, 4, 4))
    optimizing = [*TORCHSCRIPT, "--compile-option", "optimize=true"]
    assert "computes no gradients" in refusal(*model, *optimizing, "--grad")
    result = result_of(*model, *optimizing)
    assert result["verified"] and result["after"]["ops"] <= 2
    assert result["first_failing_stage"] == "torch.jit.optimize_for_inference"
    assert result["application"] == "convert_frozen_ops_to_mkldnn"
    assert "leave out optimize_for_inference" in result["ways_out"][0]["change"]


IDLE = '''"""A compiler of the user's own.

---
call: compile_function(f, {weights})
has_compiled: "False"
otherwise: it has done nothing
"""
def compile_function(f, weights):
    return f
'''


def test_a_backend_file_describes_its_own_call_and_when_it_has_done_nothing():
    Path("idle.py").write_text(IDLE)
    said = refusal("check", *save(torch.tanh, torch.ones(2)), "--backend", "idle.py")
    assert "it has done nothing" in said


def test_tvm():
    model = torch.nn.Sequential(torch.nn.Conv3d(2, 3, 3), torch.nn.ReLU()).eval()
    result = torch_reduce.check(model, [torch.randn(1, 2, 6, 6, 6)], backend="tvm")
    assert result.verdict in ("match", "noise")


@slow
def test_a_fault_of_tvm_that_shows_only_sometimes():
    model = save(*models.densenet_3d(side=16))
    assert result_of("check", *model, "--backend", "tvm")["verdict"] != "mismatch"
    result = result_of(
        *model, "--backend", "tvm", "--setup", FAULTS / "tvm_race.py", "--no-explain"
    )
    assert result["symptom"]["kind"] == "nondeterministic"
    assert result["after"]["ops"] == 1
    assert result["verified"]


@slow
def test_an_older_pytorch(tmp_path):
    older = old_python("2.4")
    case = corpus_case("addmm_cat_drops_scales", "mlp")
    result = result_of(*case, "--python", older, "--python", sys.executable)
    assert result["after"]["ops"] <= 2
    assert result["after"]["elements"] <= 4
    said = " ".join(condition["text"] for condition in result["conditions"])
    assert "cudagraphs" in said
    assert f"PyTorch {torch.__version__} is fine" in said


@pytest.mark.parametrize(
    ("raised", "status", "said"),
    [
        ("No valid triton configs. OutOfMemoryError: out of resource: triton_mm", 1, "exception"),
        ("CUDA out of memory. Tried to allocate 2 GiB", 2, "cannot check"),
    ],
)
def test_a_full_gpu_is_no_fault_but_a_kernel_that_fits_none_is(raised, status, said, monkeypatch):
    monkeypatch.setenv("RAISED", raised)
    backend = f"{FAULTS}/backends.py:raises"
    run = command("check", *save(torch.tanh, torch.ones(1)), "--backend", backend, status=status)
    assert said in run.stdout + run.stderr


DESCRIBED = '''"""Wrong unless it is careful.

---
options:
  careful:
    values: ["True"]
"""

def compile_function(f, inputs, careful=False):
    return lambda *args: f(*args) + (not careful)
'''


def test_a_backend_of_one_file_describes_its_own_options():
    Path("mine.py").write_text(DESCRIBED)
    result = result_of("explain", *save(torch.tanh, torch.ones(1)), "--backend", "mine.py")
    assert [condition["text"] for condition in result["conditions"]] == [
        "careful: fails with the default; careful=True is fine"
    ]


def test_a_backend_file_that_does_not_import_is_no_fault():
    Path("mine.py").write_text("raise RuntimeError('no licence')")
    said = refusal("check", *save(torch.tanh, torch.ones(1)), "--backend", "mine.py")
    assert "mine.py fails: RuntimeError: no licence" in said


def test_a_test_that_cannot_start_has_said_nothing():
    said = refusal(*save(torch.tanh, torch.ones(1)), "--test", "./no-such-test")
    assert "the test cannot be started" in said
