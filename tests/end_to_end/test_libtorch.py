"""Checks in a C++ process, and the reproducer in C++."""

import json
import os
from pathlib import Path

import pytest
import torch
from helpers import command, old_python, refusal, result_of, save

LIBTORCH = ["--backend", "libtorch", "--device", "cpu"]


def built_and_run(folder, *options):
    command("-B", "build", *options, program="cmake", cwd=folder)
    command("--build", "build", program="cmake", cwd=folder)
    return lambda status: command(program="build/repro", cwd=folder, status=status).stdout


def test_the_wheel_reduces_a_model_under_libtorch_to_a_program_in_cpp(wheel_environment):
    layers = torch.nn.Conv2d(1, 2, 1), torch.nn.AvgPool2d(3, ceil_mode=True), torch.nn.Sigmoid()
    model = save(torch.nn.Sequential(*layers).eval(), torch.randn(1, 1, 4, 4))
    options = ["--compile-option", "optimize=true", "-o", 'a "$folder"', "--json"]
    run = command(*model, *LIBTORCH, *options, program=wheel_environment / "bin/torch-reduce")
    result = json.loads(run.stdout)
    assert result["verified"] and result["after"]["ops"] <= 2
    assert result["application"] == "convert_frozen_ops_to_mkldnn"
    assert "torch::jit::freeze" in result["ways_out"][0]["lines"]
    Path('a "$folder"').rename("moved")
    assert result["cpp_reproducer"] == Path("moved/repro.cpp").read_text()
    assert result["cpp_reproducer"] in Path("moved/report.md").read_text()
    assert "actual" in built_and_run("moved")(status=1)


def test_a_healthy_model_matches_with_its_random_numbers_and_several_outputs():
    def model(x, indices):
        return torch.nn.functional.dropout(x.t().tanh()), indices.cumsum(0) > 2

    arguments = save(model, torch.randn(4, 6), torch.arange(4))
    assert result_of("check", *arguments, *LIBTORCH)["verdict"] == "match"


def test_what_is_missing_is_named():
    model = save(torch.tanh, torch.ones(2))
    assert "lib/libtorch_cpu.so" in refusal(*model, "--libtorch", ".")
    assert "is for --backend libtorch" in refusal(*model, "--libtorch", ".", "--backend", "aoti")
    without = {**os.environ, "CXX": "no-such-compiler"}
    said = command("check", *model, *LIBTORCH, "--no-cache", status=2, env=without).stderr
    assert "needs a C++ compiler, and there is no no-such-compiler" in said


@pytest.mark.slow
def test_a_difference_between_two_releases_is_reduced():
    """Before 2.5, attention gave NaN for a row that is masked throughout."""

    def model(x, mask):
        attended = torch.nn.functional.scaled_dot_product_attention(x, x.sin(), x.cos(), mask)
        return attended.tanh() + x

    mask = torch.ones(4, 4, dtype=torch.bool).tril(-1)
    arguments = save(model, torch.randn(1, 2, 4, 8), mask)
    older = old_python("2.4").parents[1]
    result = result_of(*arguments, "--libtorch", older, "--device", "cpu")
    assert result["verified"] and result["after"]["ops"] == 1
    assert result["first_failing_stage"] == "libtorch"
    assert "link to the LibTorch" in result["ways_out"][0]["change"]
    built_and_run("reduced")(status=1)
    built_and_run("reduced", f"-DLIBTORCH={Path(torch.__file__).parent}")(status=0)


OP = """#include <ATen/core/Tensor.h>
#include <dlfcn.h>
#include <torch/library.h>

// It crashes only in a process without Python.
at::Tensor twice(const at::Tensor& x) {
  if (x.numel() > 2 && dlsym(RTLD_DEFAULT, "Py_Initialize") == nullptr) abort();
  return x.mul(2);
}
TORCH_LIBRARY(mine, m) { m.def("twice(Tensor x) -> Tensor"); m.impl("twice", c10::kCPU, twice); }
"""


@pytest.mark.slow
def test_a_crash_in_a_custom_op_library_is_reduced(tmp_path):
    home = Path(torch.__file__).parent
    Path("op.cpp").write_text(OP)
    flags = ["-std=c++20", "-shared", "-fPIC", f"-I{home}/include", f"-L{home}/lib", "-ltorch_cpu"]
    command("op.cpp", "-o", "op.so", *flags, "-lc10", program="g++")
    Path("ops.py").write_text(f"import torch\ntorch.ops.load_library({str(tmp_path / 'op.so')!r})")
    torch.ops.load_library(tmp_path / "op.so")
    model = save(lambda x: torch.ops.mine.twice(x.sin()).cos(), torch.randn(4, 6))
    result = result_of(*model, *LIBTORCH, "--setup", "ops.py", "--no-explain")
    assert result["symptom"]["kind"] == "crash" and "SIGABRT" in result["symptom"]["message"]
    assert result["verified"] and result["after"]["ops"] == 1
    assert result["cpp_reproducer"]
