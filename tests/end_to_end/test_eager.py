"""The op check."""

import shutil
import sys
from pathlib import Path

import pytest
import torch
from helpers import FAULTS, ROOT, command, old_python, refusal, result_of, run_python, save
from stand_ins import AS_INSTALLED, index_of

from torch_reduce.eager.call import OpCall, copies_on
from torch_reduce.eager.ops import is_defined, named_arguments

aten = torch.ops.aten
FLOAT64 = ["--reference-dtype", "float64"]
TRAINING = """import torch
from torch import nn

device, stride = "{}", {}
layers = nn.Conv2d(3, 4, 3), nn.Tanh(), nn.Dropout(), nn.Conv2d(4, 4, 1, stride), nn.Flatten()
model = nn.Sequential(*layers).to(device, memory_format=torch.channels_last)
optimizer = torch.optim.SGD(model.parameters(), 0.1, momentum=0.9)
for _ in range(3):
    optimizer.zero_grad()
    x = torch.randn(2, 3, 8, 8).to(device, memory_format=torch.channels_last)
    model(x).square().mean().backward()
    optimizer.step()
"""
PLANTED = """import os
import torch

def backward(grad, y):
    right = grad * (1 - y * y)
    return right if y.is_contiguous() else {}

torch.planted = torch.library.Library("aten", "IMPL")
torch.planted.impl("tanh_backward", backward, "CPU")
"""


def training(device="cpu", stride=1):
    Path("train.py").write_text(TRAINING.format(device, stride))
    return "train.py"


def test_a_healthy_program_is_cleared_and_its_coverage_is_told():
    assert "--backend none" in refusal("check", training())
    compared = result_of("check", training(), *FLOAT64)["compared"]
    assert compared["op_calls"] >= compared["calls"] > compared["graphs"] > 10


def test_a_wrong_kernel_of_the_backward_pass_ends_as_one_op(monkeypatch):
    # In float64 it is right.
    wrong = "right * (1 if y.dtype == torch.float64 or hasattr(torch, 'sound') else 1.01)"
    Path("planted.py").write_text(PLANTED.format(wrong))
    options = [*FLOAT64, "--setup", "planted.py", "--no-workaround", "--versions", "2.0..2.1"]
    with index_of(
        {"2.0.0": AS_INSTALLED + "torch.sound = True", "2.1.0": AS_INSTALLED}, monkeypatch
    ):
        result = result_of(training(), *options)
        assert result_of("reduced", "--no-explain")["reference_dtype"] == "float64"
    assert (result["releases"]["last_good"], result["releases"]["first_bad"]) == ("2.0.0", "2.1.0")
    assert result["verified"] and result["after"]["ops"] == 1
    assert "tanh_backward" in result["location"]["function"]
    assert any(each["factor"] == "layout" for each in result["conditions"])
    difference = result["symptom"]["difference"]
    assert float(difference["actual"]) == pytest.approx(1.01 * float(difference["expected"]), 1e-3)


def test_a_crash_is_put_down_to_its_op():
    Path("planted.py").write_text(PLANTED.format("right if y.itemsize == 8 else os.abort()"))
    result = result_of("check", training(), *FLOAT64, "--setup", "planted.py", status=1)
    assert result["symptom"]["kind"] == "crash"
    assert "tanh_backward" in result["location"]["function"]


@pytest.mark.parametrize(
    "program",
    [
        "import torch\nin_thread(runpy.run_path, 'train.py')",
        "in_thread(__import__, 'torch')\nrunpy.run_path('train.py')",
    ],
)
def test_a_thread_is_checked_whichever_has_imported_pytorch(program):
    training()
    Path("planted.py").write_text(PLANTED.format("right * (1 if y.itemsize == 8 else 1.01)"))
    opening = "import runpy\nfrom concurrent.futures import ThreadPoolExecutor\n"
    opening += "in_thread = lambda *call: ThreadPoolExecutor().submit(*call).result()\n"
    Path("threaded.py").write_text(opening + program)
    result = result_of("check", "threaded.py", *FLOAT64, "--setup", "planted.py", status=1)
    assert "tanh_backward" in result["location"]["function"]


def test_zeros_that_have_no_memory_are_not_read():
    program = "import torch\nx = torch.randn(4, requires_grad=True)\nx.sgn().sum().backward()\n"
    Path("sign.py").write_text(program)
    assert result_of("check", "sign.py", "--reference-python", sys.executable)["verdict"] == "match"


def test_a_real_fault_gets_a_patch_that_holds_in_a_plain_run():
    shutil.copy(ROOT / "benchmarks/corpus/eager/adaptive_pool3d_bfloat16.py", "pool.py")
    result = result_of("pool.py", *FLOAT64)
    assert result["verified"] and result["after"]["ops"] == 1
    assert result["ways_out"][0]["proven_on"] == "command"
    mean = "print(F.adaptive_avg_pool3d(torch.ones(1, 16, 16, 16).bfloat16(), 2).max().item())"
    for is_patched in (False, True):
        Path("probe.py").write_text(Path("pool.py").read_text() + mean)
        assert (run_python("probe.py").stdout.split()[-1] == "1.0") == is_patched
        if not is_patched:
            command("-p1", "-i", "reduced/workaround.patch", program="patch")


def test_the_programs_own_error_is_no_fault():
    Path("own.py").write_text("import torch\ntorch.ones(2, 2) @ torch.ones(2, 2).bfloat16()\n")
    assert "not in a call that was compared" in refusal("check", "own.py", *FLOAT64)


ATTENTION = """import torch

x = torch.randn(1, 2, 4, 8)
for diagonal in (0, 0, -1):
    mask = torch.ones(4, 4, dtype=torch.bool).tril(diagonal)
    x = torch.nn.functional.scaled_dot_product_attention(x, x, x.clone(), mask).tanh()
"""


def test_a_change_between_releases_is_found_in_a_later_call():
    """Before 2.5, attention gave NaN for a row that is masked throughout."""
    Path("attend.py").write_text(ATTENTION)
    result = result_of("check", "attend.py", "--reference-python", old_python("2.3"), status=1)
    assert result["location"]["call"] == 3 and "instead of nan" in result["symptom"]["message"]


@pytest.mark.slow
def test_a_change_between_releases_is_reduced():
    Path("attend.py").write_text(ATTENTION)
    result = result_of("attend.py", "--reference-python", old_python("2.3"), "--no-explain")
    assert result["verified"] and result["after"]["ops"] == 1
    assert run_python("reduced/repro.py").returncode == 1
    command("reduced/repro.py", program=old_python("2.3"))


def test_a_model_that_writes_to_its_input_matches_itself_under_each_reference():
    model = save(lambda x: x.mul_(2).sin().sum(0), torch.randn(4, 6).t())
    for reference in (FLOAT64, ["--reference-python", sys.executable]):
        assert result_of("check", *model, *reference)["verdict"] == "match"
    assert "only one of" in refusal(*model, *FLOAT64, "--reference-device", "cpu")
    assert "are for --backend none" in refusal(*model, *FLOAT64, "--backend", "inductor")


@pytest.mark.slow
def test_a_plug_in_device_is_compared_with_the_cpu(tmp_path, monkeypatch):
    home, source = Path(torch.__file__).parent, Path(__file__).parent / "programs/plug_in.cpp"
    flags = ["-std=c++20", "-DNDEBUG", "-shared", "-fPIC", f"-I{home}/include", f"-L{home}/lib"]
    command(source, "-o", "plug_in.so", *flags, "-ltorch_cpu", "-lc10", program="g++")
    monkeypatch.setenv("PLUG_IN", str(tmp_path / "plug_in.so"))
    options = ["--backend", "none", "--reference-device", "cpu"]
    options += ["--setup", FAULTS / "wrong_device.py"]
    assert result_of("check", training("plug", 1), *options)["verdict"] == "match"
    result = result_of(training("plug", 2), *options, "--no-explain")
    assert result["verified"] and result["after"]["ops"] == 1
    assert "convolution_backward" in result["location"]["function"]
    assert Path(result["location"]["file"]).name == "train.py"


def test_copies_keep_strides_and_sharing_but_not_the_rest_of_a_storage():
    whole = torch.arange(1000.0).view(10, 100)
    a, b = copies_on("cpu", [whole[2, ::3], whole[2:4].t()])
    assert (a.stride(), b.stride()) == ((3,), (1, 100)) and b.equal(whole[2:4].t())
    assert a.data_ptr() == b.data_ptr() != whole[2].data_ptr()
    assert a.untyped_storage().nbytes() == 800


def test_which_write_to_a_repeated_index_wins_is_not_defined():
    def is_compared(op, *args):
        return is_defined(op, named_arguments(op, args, {}))

    x, values = torch.zeros(4), torch.ones(2)
    for index, is_unique in ((torch.tensor([1, 2]), True), (torch.tensor([1, 1]), False)):
        assert is_compared(aten.index_put_.default, x, [index], values) == is_unique
        assert is_compared(aten.scatter.src, x, 0, index, values) == is_unique
        assert is_compared(aten.index_copy.default, x, 0, index, values) == is_unique
        assert is_compared(aten.index_put_.default, x, [index], values, True)


@pytest.mark.parametrize("is_cuda", [True, False])
def test_tf32_of_the_device_under_test_is_allowed_for_on_the_reference(is_cuda):
    args = [torch.randn(2, 8, 6, 6), torch.randn(4, 8, 3, 3), None, [1, 1], [0, 0], [1, 1]]
    args += [False, [0, 0], 1]
    call = OpCall(aten.convolution.default, args, {}, "cpu", "")
    call.subject_is_cuda = is_cuda
    for half_unit in (0x1000, 0):  # Rounded, and cut off.
        narrow = [((x.view(torch.int32) + half_unit) & ~0x1FFF).view(x.dtype) for x in args[:2]]
        judgement = call.judged(call.results(call.run), call.run(*narrow), None)
        assert (judgement.fault is None) == is_cuda
    assert call.judged(call.results(call.run), call.run(*args[:2]) * 1.02, None).fault
