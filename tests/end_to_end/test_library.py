"""The Python library, and both libraries as another project uses them."""

import collections
import os
import re
import subprocess
import sys
from pathlib import Path
from typing import Optional

import pytest
import torch
from helpers import FAULTS, ROOT, around_tanh, command, run_python

import torch_reduce
from torch_reduce.live_model import LiveModel


def test_the_assertion_passes_for_a_sound_model(cache):
    assert torch_reduce.assert_compiled_close(around_tanh, [torch.randn(4, 6)], cache=cache) is None


def test_the_library_is_silent():
    check = "torch_reduce.check(lambda x: x.sin(), [torch.ones(2)], backend='aot_eager')"
    run = run_python("-c", f"import torch, torch_reduce; print({check}.verdict)")
    assert (run.stdout, run.stderr) == ("match\n", "")


def test_the_assertion_names_its_reproducer():
    backend = f"{FAULTS}/backends.py:wrong_tanh"
    with pytest.raises(AssertionError) as failure:
        torch_reduce.assert_compiled_close(
            around_tanh, [torch.randn(4, 6)], backend=backend, output="out", explain=False
        )
    assert "tanh" in Path(re.search("Reproducer: (.*)", str(failure.value))[1]).read_text()


def wrong_in_this_process(graph, _):
    error = getattr(__import__("sys"), "planted_error", 0)
    return lambda *args: [y + error for y in graph(*args)]


@pytest.mark.parametrize(
    ("options", "is_found"),
    [
        ({"rtol": 1e-3}, True),
        ({"atol": 0.1}, True),
        ({"atol": 1}, False),
        ({"device": "cpu"}, True),
    ],
)
def test_a_fault_that_needs_this_process_is_found_with_any_tolerance(
    options, is_found, monkeypatch
):
    monkeypatch.setattr(sys, "planted_error", 0.5, raising=False)
    model = torch.compile(lambda x: x.sin(), backend=wrong_in_this_process)
    assert torch_reduce.check(model, [torch.ones(3)], **options).found_fault == is_found


def offset():
    return 0


@torch.compiler.substitute_in_graph(offset)
def offset_as_dynamo_reads_it():
    return 1


def misread(x, scale=1):
    return x.sin() * scale + offset()


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_dynamo_is_checked_with_a_named_backend_and_any_device(device):
    config = {"backend": "aot_eager", "device": device, "compile_option": {}}
    live = LiveModel(misread, {"x": torch.ones(3), "scale": 2}, config)
    match = torch_reduce.check(torch.sin, [torch.ones(1)], backend="eager")
    assert live.confirmed(match, needs_graph=False).kind == "value"


class Gated(torch.nn.Module):
    def forward(self, x, shift: float = 0.0, gate: Optional[torch.Tensor] = None):
        return x + shift if gate is None else x * gate.tanh()


@pytest.mark.parametrize("form", ["module", "script", "export"])
def test_inputs_by_keyword(form):
    inputs = {"gate": torch.randn(3), "x": torch.randn(3)}
    model = {
        "module": lambda: Gated(),
        "script": lambda: torch.jit._script.script(Gated()),
        "export": lambda: torch.export.export(Gated(), (), inputs),
    }[form]()
    backend = f"{FAULTS}/backends.py:wrong_tanh"
    assert torch_reduce.check(model, collections.UserDict(inputs), backend=backend).kind == "value"
    assert torch_reduce.check(model, inputs, backend="eager").verdict == "match"


def test_a_dict_that_names_no_parameters_is_the_one_argument():
    result = torch_reduce.check(
        lambda batch: batch["x"].sin(), {"x": torch.ones(2)}, backend="eager"
    )
    assert result.verdict == "match"
    with pytest.raises(torch_reduce.Error, match="command line"):
        torch_reduce.check("model.pt", {"x": torch.ones(2)})


def test_a_predicate_with_progress():
    def is_negative(module, args):
        output = module(*args)
        return isinstance(output, torch.Tensor) and bool((output < -1).any())

    seen = []
    result = torch_reduce.reduce(
        lambda x: (x.exp().sin() - 3) * 2,
        [torch.randn(4, 6)],
        predicate=is_negative,
        on_progress=seen.append,
    )
    assert result.after == torch_reduce.Size(ops=1, elements=1)
    assert seen[-1].size == result.after


def test_what_a_callback_raises_ends_the_run():
    with pytest.raises(ZeroDivisionError):
        torch_reduce.reduce(around_tanh, [torch.randn(4, 6)], predicate=lambda *_: 1 / 0)


def test_the_doctor():
    said = command("doctor").stdout
    for part in (torch.__version__, "C++ compiler", "Triton", "TVM"):
        assert part in said


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    prefix = tmp_path_factory.mktemp("installed")
    build = Path(torch_reduce.__file__).parents[1]
    subprocess.run(["cmake", "--install", build, "--prefix", prefix], check=True)
    return {**os.environ, "PYTHONPATH": str(prefix), "TORCH_REDUCE_PYTHON": sys.executable}


def test_the_cpp_harness(installed):
    asked = run_python("-c", "import torch_reduce as t; print(t.cmake_prefix_path)", env=installed)
    assert asked.stdout.startswith(installed["PYTHONPATH"])
    configure = ["cmake", "-S", ROOT / "samples/cpp_harness", "-B", "harness", "-G", "Ninja"]
    found = [f"-DCMAKE_PREFIX_PATH={asked.stdout.strip()}", f"-DPython_EXECUTABLE={sys.executable}"]
    subprocess.run([*configure, *found], check=True)
    subprocess.run(["cmake", "--build", "harness"], check=True)
    said = subprocess.check_output(["harness/harness"], text=True, env=installed, timeout=900)
    assert said.startswith("6 ops became 1")
    assert "sqrt" in Path("reduced/repro.py").read_text()


def test_the_build_folder_serves_as_the_package():
    prefix = f"-DCMAKE_PREFIX_PATH={torch_reduce.cmake_prefix_path}"
    configure = ["cmake", "-S", ROOT / "samples/cpp_harness", "-B", "harness", prefix]
    assert subprocess.run([*configure, f"-DPython_EXECUTABLE={sys.executable}"]).returncode == 0


@pytest.mark.slow
def test_the_fuzz_loop(installed, cache):
    run = run_python(ROOT / "samples/fuzz_loop.py", env=installed)
    assert re.match(r"seed \d+: \w+, [123] ops", run.stdout), run.stderr
    assert "any" in Path("reduced/repro.py").read_text()
