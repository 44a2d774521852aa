"""TorchScript inside the user's own program."""

from pathlib import Path

import pytest
import torch
from helpers import command, refusal, result_of

PROGRAMS = Path(__file__).parent / "programs"
HEAD = """import torch
from torch import nn
from torch.jit._freeze import optimize_for_inference
from torch.jit._script import script
from torch.jit._trace import trace

"""
# As a build with LLVM has it.
CPU_FUSER = """torch._C._jit_override_can_fuse_on_cpu(True)
torch._C._jit_set_te_must_use_llvm_cpu(False)
"""


def program(text):
    Path("deploy.py").write_text(HEAD + text)
    return "deploy.py"


def test_healthy_calls_are_cleared_and_none_happens_twice():
    result = result_of("check", PROGRAMS / "scripted_habits.py")
    assert result["verdict"] in ("match", "noise")
    assert result["compared"]["calls"] >= 37 and result["compared"]["backward_passes"] == 4
    assert Path("left.txt").read_text() == "[1, 2, 3, 4] 4.0 0.0625 4"


def test_optimize_for_inference_is_checked_against_the_module_that_it_was_given():
    text = """layers = nn.Conv2d(1, 2, 1), nn.AvgPool2d(3, ceil_mode=True), nn.Sigmoid()
module = optimize_for_inference(script(nn.Sequential(*layers).eval()))
print(module(torch.randn(1, 1, 4, 4)))
"""
    result = result_of(program(text))
    assert result["verified"] and result["after"]["ops"] <= 2
    assert Path(result["location"]["file"]).name == "deploy.py"
    assert result["application"] == "convert_frozen_ops_to_mkldnn"
    assert result["ways_out"][0]["proven_on"] == "command"
    command("-p1", "-i", "reduced/workaround.patch", program="patch")
    command("check", "deploy.py")


ROUNDING = """@script
def cells(box, stride):
    return ((box.relu() + 8) / stride).round().abs()

for _ in range(4):
    print(cells(torch.tensor([0.0, 32.0, 64.0]), torch.full((3,), 16.0)))
"""


def test_a_fault_of_the_fuser_shows_after_the_warm_up():
    command("check", program(ROUNDING))
    result = result_of(program(CPU_FUSER + ROUNDING))
    assert result["verified"] and result["after"]["ops"] <= 3
    assert result["location"]["call"] > 1
    assert result["subsystem"] == "fuser"
    assert "fuser off" in result["ways_out"][0]["change"]
    assert result["ways_out"][0]["proven_on"] == "command"


JACOBIAN = """@script
def tripled(x):
    return x + x + x

for _ in range(4):
    torch.func.jacrev(tripled)(torch.randn(8, device="{}"))
"""


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_an_exception_of_the_fuser_is_no_fault_of_the_program(device):
    text = CPU_FUSER * (device == "cpu") + JACOBIAN.format(device)
    assert result_of("check", program(text), status=1)["symptom"]["kind"] == "exception"


def test_a_script_that_fails_in_the_interpreter_too_is_no_fault_of_a_compiler():
    text = "@script\ndef wrong(x):\n    return x @ x\n\nwrong(torch.ones(2, 3))\n"
    assert "fails without any compiler" in refusal("check", program(text))


def test_tracing_that_changes_the_result_is_put_down_to_its_line():
    text = """def clipped(x):
    if x.sum() > 0:
        return x * 2
    return x - 1

traced = trace(clipped, torch.ones(3))
print(traced(torch.full((3,), 2.0)), traced(-torch.full((3,), 3.0)))
"""
    result = result_of("check", program(text), status=1)
    assert "tracing has changed the result" in result["symptom"]["message"]
    assert result["location"]["line"] == HEAD.count("\n") + 2


def test_a_file_that_pytorch_cannot_load_after_optimising_is_named_for_what_it_is():
    module = torch.jit._trace.trace(torch.nn.Conv2d(1, 2, 1).eval(), torch.ones(1, 1, 2, 2))
    torch.jit._freeze.optimize_for_inference(module).save("model.pt")
    assert "optimize=true" in refusal("model.pt", "--input", "f32[1,1,2,2]")
