"""What we rely on inside PyTorch is there, and its loss is never silent."""

import os
import signal
import traceback
from pathlib import Path

import pytest
import torch
from helpers import FAULTS, around_tanh, command, old_python, result_of, run_python, save
from torch._inductor.compile_worker.subproc_pool import SubprocException, SubprocPool

from torch_reduce.common.errors import describe, summary
from torch_reduce.internals import patches
from torch_reduce.source.running.runner import LAUNCHER
from torch_reduce.worker.draws import RememberedDraws
from torch_reduce.worker.gpus import put_first

WRONG = """
import torch

def wrong(graph, _inputs):
    return lambda *args: [each + 1 for each in graph(*args)]

model = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.Tanh())
compiled = torch.compile(model, backend={})
compiled(torch.ones(2, 4)).sum().backward()
"""


def states_in(*arguments):
    lines = command("doctor", *arguments).stdout.partition("replaces:\n")[2].splitlines()
    assert len(lines) == len(patches.ALL)
    return {line[:19].strip() for line in lines}


def test_doctor_lists_each_patch():
    assert states_in() <= {"present", "not installed"}


def test_a_name_that_is_gone_ends_the_check():
    Path("gone.py").write_text(
        "import torch\ndel torch.autograd._engine_run_backward\n" + WRONG.format("wrong")
    )
    run = command("check", "gone.py", status=2)
    assert "has no torch.autograd._engine_run_backward" in run.stderr


def test_the_oldest_pytorch_beside_the_wheel_checks_and_reduces_a_script():
    python = old_python("2.8")
    assert "GONE" not in states_in("--python", python)
    Path("healthy.py").write_text(WRONG.format("'aot_eager'"))
    assert result_of("check", "healthy.py", "--python", python)["compared"]["backward_passes"] == 1
    Path("faulty.py").write_text(WRONG.format("wrong"))
    result = result_of("faulty.py", "--python", python, "--no-explain")
    assert result["pytorch"].startswith("2.8")
    assert result["verified"]


def test_the_oldest_pytorch_under_test_reduces_a_saved_model():
    python = old_python("2.3")
    assert "GONE" not in states_in("--python", python)
    model = save(around_tanh, torch.randn(4, 6))
    result = result_of(
        *model, "--backend", f"{FAULTS}/backends.py:wrong_tanh", "--python", python, "--no-explain"
    )
    assert (result["pytorch"][:3], result["after"]["ops"], result["verified"]) == ("2.3", 1, True)


def test_a_name_that_the_workers_lack_is_named_too(monkeypatch):
    Path("sitecustomize.py").write_text(
        "import sys\nif 'worker.server' in sys.orig_argv:\n"
        "    import torch._inductor.cpp_builder as builder\n    del builder.run_compile_cmd\n"
    )
    monkeypatch.setenv("PYTHONPATH", str(Path.cwd()))
    run = command("check", *save(torch.tanh, torch.ones(2)), "--backend", "eager", status=2)
    assert "has no torch._inductor.cpp_builder.run_compile_cmd" in run.stderr


UNDER_MIG = """import os, types, torch
from torch_reduce.worker.gpus import list_gpus

server = os.getpid()

def start_cuda():
    assert os.getpid() != server, "no fork of the server could use CUDA now"
    return 1

torch.cuda.init = torch._C._cuda_getDeviceCount = start_cuda
torch.cuda.get_device_properties = lambda _: types.SimpleNamespace(uuid="slice", total_memory=10)
assert list_gpus() == [{"uuid": "slice", "total_bytes": 10}]
assert torch.cuda.device_count() == 1 and torch.cuda.is_available()
"""


def test_a_server_counts_slices_of_a_gpu_without_starting_cuda(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "MIG-slice")
    monkeypatch.setenv("PYTORCH_NVML_BASED_CUDA_CHECK", "1")
    run = run_python("-c", UNDER_MIG)
    assert run.returncode == 0, run.stderr


@pytest.mark.parametrize(
    ("visible", "swapped"), [(None, "2,1,0"), ("7,GPU-a,GPU-b", "GPU-b,GPU-a,7")]
)
def test_a_worker_sees_its_own_gpu_first(monkeypatch, visible, swapped):
    monkeypatch.setattr(os, "environ", {"CUDA_VISIBLE_DEVICES": visible} if visible else {})
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 3)
    put_first(2)
    assert os.environ["CUDA_VISIBLE_DEVICES"] == swapped


def test_bytecode_is_kept_only_for_a_pytorch_that_has_none():
    Path("torch").mkdir()
    Path("torch/__init__.py").touch()
    program = "import torch_reduce.common.bytecode as b\nb.keep_bytecode_in({!r})\nimport torch"
    assert run_python("-B", "-c", program.format("first")).returncode == 0
    assert list(Path("first").rglob("torch/__init__.*.pyc"))
    run_python("-m", "compileall", "torch")
    assert run_python("-B", "-c", program.format("second")).returncode == 0
    assert not Path("second").exists()


def test_bytecode_is_written_ahead_for_a_pytorch_that_has_none(monkeypatch):
    for file in ("__init__.py", "_dynamo/guards.py", "_dynamo/tests/test_guards.py"):
        Path("site/torch", file).parent.mkdir(parents=True, exist_ok=True)
        Path("site/torch", file).touch()
    monkeypatch.setenv("PYTHONPATH", str(Path("site").absolute()))
    monkeypatch.setenv("TORCH_REDUCE_BYTECODE", str(Path("kept").absolute()))
    assert run_python("-B", LAUNCHER, "common.bytecode", "2").returncode == 0
    written = [file.name for file in Path("kept").rglob("site/**/*.pyc")]
    assert [name.partition(".")[0] for name in written] == ["guards"]
    assert not list(Path("site").rglob("*.pyc"))


@pytest.mark.parametrize("room", [0, 40, 1000])
def test_remembered_draws_are_those_of_the_seed_whatever_a_run_did_to_them(room):
    def make_inputs():
        torch.manual_seed(3)
        return [torch.randn(20), torch.randint(9, [4]), torch.randn(2), torch.rand(2)]

    draws = RememberedDraws()
    draws.room = room
    for _ in range(3):
        with draws.repeating():
            inputs = make_inputs()
        torch.testing.assert_close(inputs, make_inputs(), rtol=0, atol=0)
        for tensor in inputs:
            tensor.zero_()
    assert len(draws.drawn) == {0: 0, 40: 2, 1000: 3}[room]


def test_an_error_from_inductors_pool_is_described_as_in_the_process_itself():
    job = (torch.nn.functional.dropout, torch.ones(1), 2.0)
    pool = SubprocPool(1)
    try:
        wrapped = pool.submit(*job).exception(timeout=300)
    finally:
        pool.shutdown()
    with pytest.raises(ValueError) as direct:
        job[0](*job[1:])
    assert type(wrapped) is SubprocException
    assert describe(wrapped, "run") == describe(direct.value, "compile")
    assert describe(wrapped, "run")["place"] == "dropout"


def test_a_watched_program_does_not_wait_at_its_exit_for_inductors_pool():
    Path("pool.py").write_text(
        "import atexit, os\n"
        "end = open('end', 'w', buffering=1)\n"
        "atexit.register(lambda: print(os.waitpid(pool.process.pid, 0)[1], file=end))\n"
        "from torch._inductor.async_compile import AsyncCompile, config\n"
        "config.compile_threads = 2\n"
        "pool = AsyncCompile.process_pool()\n"
    )
    assert "calls no compiled code" in command("check", "pool.py", status=2).stderr
    assert Path("end").read_text() == f"{signal.SIGKILL:d}\n"


def test_of_a_pools_chain_of_errors_the_last_counts():
    try:
        raise OSError("at 12:30:\nits source\n  ^") from KeyError("first")
    except OSError as error:
        assert summary(SubprocException(traceback.format_exc())) == summary(error)


@pytest.mark.parametrize("switch", ["enable", "disable"])
def test_an_import_leaves_the_collector_as_the_program_has_set_it(switch):
    Path("torch.py").write_text("import gc\nassert not gc.isenabled()")
    program = f"""import gc, torch_reduce.common.imports as imports
imports.hasten_import_of_pytorch()
gc.{switch}()
import torch
print(gc.isenabled())"""
    assert run_python("-c", program).stdout == f"{switch == 'enable'}\n"
