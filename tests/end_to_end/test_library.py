"""The Python library, and both libraries as another project uses them."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from helpers import FAULTS, ROOT, around_tanh, command, run_python

import torch_reduce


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
