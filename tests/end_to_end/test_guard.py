"""Sampled checks inside a job, which keeps its output, its exit status and its results."""

import json
import random
import resource
import runpy
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from helpers import COMMAND, FAULTS, command, refusal, result_of, run_python
from torch import nn
from torch.utils.checkpoint import checkpoint

import torch_reduce
from torch_reduce.guarding import guarded_graph, room
from torch_reduce.guarding.sampler import Sampler
from torch_reduce.guarding.shielding import autocast_depth

wrong_tanh = runpy.run_path(FAULTS / "backends.py")["wrong_tanh"]
WRONG = """import torch

def backend(module, _inputs):
    for node in module.graph.nodes:
        if "tanh" in str(node.target):
            node.op, node.target = "call_function", torch.cos
    module.recompile()
    return module.forward

fast = torch.compile(lambda x: (x * 2).tanh() + 1 if len(x) > 4 else x.sin(), backend=backend)
"""


@pytest.fixture(autouse=True)
def without_earlier_graphs():
    torch.compiler.reset()


def guarded(text, *options, **more):
    Path("job.py").write_text(text)
    return command("guard", *options, "--", sys.executable, "job.py", **more)


def saved():
    return sorted(file.parent for file in Path("faults").glob("*/fault.json"))


def wrong_gradient(module, _inputs):
    return lambda *args: [2 * y - y.detach() for y in module(*args)]


def trained(backend, steps=4):
    torch.manual_seed(0)
    net = nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.Dropout(), nn.Tanh())
    fast = torch.compile(lambda x: net(x), backend=backend) if backend else net
    optimizer = torch.optim.SGD(net.parameters(), 0.1)
    for _ in range(steps):
        fast(torch.randn(6, 4)).sum().backward()
        optimizer.step()
        optimizer.zero_grad()
    return [*net.state_dict().values(), torch.get_rng_state()]


def test_a_job_under_inductor_keeps_its_weights_bit_for_bit(cache):
    unguarded = trained("inductor")
    torch.compiler.reset()
    with torch_reduce.guard(overhead=100) as job:
        assert all(map(torch.equal, trained("inductor"), unguarded))
    assert (job.calls, job.compared, job.faults) == (4, 4, [])
    (log,) = Path("faults/logs").iterdir()
    assert "compared 4 of 4 calls of compiled graphs. This is no all-clear" in log.read_text()


@pytest.mark.parametrize("is_wrong", [False, True])
def test_a_compiled_optimizer_is_compared(is_wrong):
    weight = nn.Parameter(torch.randn(5))
    optimizer = torch.optim.Adam([weight])

    def backend(module, _inputs):
        return lambda *args: (module(*args), is_wrong and weight.data.add_(1))[0]

    with torch_reduce.guard(overhead=100) as job:
        for _ in range(2):
            weight.grad = torch.randn(5)
            torch.compile(optimizer.step, backend=backend)()
    assert (job.calls, job.compared, len(job.faults)) == (2, 2, is_wrong)


def test_the_job_may_still_retain_its_graph():
    with torch_reduce.guard() as job:
        net = nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 4), nn.LayerNorm(4))
        loss = torch.compile(lambda x: net(x).sum(), backend="aot_eager")(torch.ones(2, 4))
        loss.backward(retain_graph=True)
        loss.backward()
    assert job.compared == 1


def test_a_late_recompile_is_saved_once_and_reduced_without_the_job():
    loop = "for size in [4] * 50 + [5] * 50:\n    fast(torch.randn(size))\nprint('out')\nexit(7)"
    run = guarded(WRONG + loop, "--overhead", 0, status=7)
    assert run.stdout == "out\n"
    assert "compared 2 of 100 calls of compiled graphs, and found 1 fault" in run.stderr
    (folder,) = saved()
    assert "call 51 of <lambda> (job.py:" in run.stderr
    assert f"torch-reduce {folder.absolute()}" in run.stderr
    Path("job.py").unlink()
    shutil.move(folder, "elsewhere")
    result = result_of("elsewhere", "--no-explain")
    assert (result["after"]["ops"], result["verified"], result["source"]) == (1, True, "elsewhere")
    assert Path(result["location"]["file"]).name == "job.py"
    assert run_python("reduced/repro.py").returncode == 1
    assert "does not show its fault here" in refusal("check", "elsewhere", "--backend", "eager")
    next(Path("elsewhere/tensors").iterdir()).write_bytes(b"")
    assert "cut short" in refusal("check", "elsewhere")


def test_the_command_is_the_job_itself():
    words = [COMMAND, "guard", "--", "sh", "-c", "echo $$; grep SigIgn /proc/$$/status; read x"]
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as run:
        assert int(run.stdout.readline()) == run.pid
        assert not int(run.stdout.readline().split()[1], 16) >> (signal.SIGPIPE - 1) & 1
        run.terminate()
        assert run.wait() == -signal.SIGTERM
    Path("file").touch()
    run = command("guard", "-o", "file", "--", "echo", "out")
    assert run.stdout == "out\n" and "UNGUARDED" in run.stderr
    assert "takes a command" in refusal("guard")
    assert "--on-fault" in refusal("guard", "--on-fault", "ignore", "--", "true")
    assert "cannot run no-such-job" in refusal("guard", "--", "no-such-job")


@pytest.mark.parametrize(("backend", "kind"), [(wrong_tanh, "value"), (wrong_gradient, "gradient")])
def test_with_eager_no_wrong_result_reaches_the_weights(backend, kind):
    def run(function):
        torch.manual_seed(0)
        weight = torch.randn(5, requires_grad=True)
        for _ in range(3):
            function(function(weight)).sum().backward()
        return weight.grad

    with torch_reduce.guard(on_fault="eager") as job:
        assert torch.equal(run(torch.compile(lambda x: x.tanh(), backend=backend)), run(torch.tanh))
    assert [(fault.kind, fault.folder.name) for fault in job.faults] == [(kind, saved()[0].name)]


def wrong_if_negative(module, inputs):
    compiled = torch._dynamo.lookup_backend("aot_eager")(module, inputs)
    return lambda x: [y + (x < 0) for y in compiled(x)]


def block_with_tanh(x):
    return x.tanh() + 1


def block(x):
    return x.exp().sin().sigmoid()


@pytest.mark.parametrize("is_reentrant", [False, True])
def test_a_graph_turns_eager_between_two_checkpoints(is_reentrant):
    def gradient(block):
        x = start = torch.ones(3, requires_grad=True)
        for sign in (1, -1, -1):
            x = checkpoint(block, sign * x, use_reentrant=is_reentrant)
        x.sum().backward()
        return start.grad

    with torch_reduce.guard(overhead=100, on_fault="eager") as job:
        found = gradient(torch.compile(block, backend=wrong_if_negative))
    torch.testing.assert_close(found, gradient(block))
    assert "call 2 of block" in job.faults[0].message


def test_nor_does_it_turn_halfway_through_one():
    fast, x = torch.compile(block, backend=wrong_if_negative), torch.ones(3, requires_grad=True)
    with torch_reduce.guard(overhead=100, on_fault="eager") as job:
        checkpoint(lambda x: fast(-fast(x * 1)), x, use_reentrant=False).sum().backward()
        assert torch.equal(fast(-x), block(-x))
    assert len(job.faults) == 1


def test_the_backward_under_a_reentrant_checkpoint_is_checked():
    fast = torch.compile(block, backend=wrong_gradient)
    with torch_reduce.guard() as job:
        checkpoint(fast, torch.ones(3, requires_grad=True), use_reentrant=True).sum().backward()
    assert [fault.kind for fault in job.faults] == ["gradient"]


def test_a_backend_that_edits_a_body_leaves_the_saved_graph_as_it_was():
    backend = runpy.run_path(FAULTS / "backends.py")["wrong_tanh_in_bodies"]
    fast = torch.compile(
        lambda x: checkpoint(block_with_tanh, x, use_reentrant=False), backend=backend
    )
    with torch_reduce.guard():
        fast(torch.ones(3, requires_grad=True))
    assert "aten::tanh" in next(saved()[0].glob("*/capture.json")).read_text()


def test_no_check_writes_to_the_jobs_memory():
    def update(average, weight):
        average.data.lerp_(weight, 0.5)
        return average.sum()

    fast, average = torch.compile(update, backend="aot_eager"), nn.Parameter(torch.zeros(1 << 19))
    with torch_reduce.guard(overhead=100) as job, torch.no_grad():
        for value in (0.0, 8.0, 8.0):
            fast(average, torch.full_like(average, value))
    assert (average.unique().tolist(), job.compared, job.faults) == ([6.0], 3, [])


def test_a_wrong_write_to_a_large_input_is_found():
    def backend(module, _inputs):
        return lambda x: (module(x), x.add_(1))[0]

    x = torch.zeros(1 << 19)
    with torch_reduce.guard(on_fault="eager") as job:
        torch.compile(torch.sin, backend=backend)(x)
    assert [fault.kind for fault in job.faults] == ["mutation"] and not x.any()


def test_a_check_leaves_autocast_and_the_draws_of_other_threads_alone():
    drawn = []

    def backend(module, _inputs):
        def run(*args):
            drawn.append(random.random())
            if len(drawn) == 1:
                torch.autocast("cpu").__enter__()
                raise MemoryError
            return module(*args)

        return run

    with torch_reduce.guard():
        torch.compile(torch.sin, backend=backend)(torch.ones(1))
    assert not torch.is_autocast_enabled("cpu") and autocast_depth() == 0
    assert len(set(drawn)) == 2


def test_a_wrong_gradient_counts_once_the_job_asks_for_it():
    with torch_reduce.guard(on_fault="raise") as job:
        y = torch.compile(torch.sin, backend=wrong_gradient)(torch.ones(3, requires_grad=True))
        assert job.faults == saved() == []
        with pytest.raises(torch_reduce.CompilerFault, match="the backward of call 1"):
            y.sum().backward()
    assert len(saved()) == 1


def test_an_exception_of_compiled_code_is_saved_and_stays_the_jobs():
    def backend(_module, _inputs):
        return lambda *_: 1 / 0

    with torch_reduce.guard() as job, pytest.raises(ZeroDivisionError):
        torch.compile(torch.sin, backend=backend)(torch.ones(3))
    assert [fault.kind for fault in job.faults] == ["exception"]


@pytest.mark.parametrize(
    ("name", "stand_in", "reason"),
    [("free_bytes", lambda: 0, "too little memory"), ("find_fault", None, "our check fails")],
)
def test_a_check_that_cannot_be_made_stops_nothing(name, stand_in, reason, monkeypatch, capsys):
    monkeypatch.setattr(guarded_graph, name, stand_in)
    with torch_reduce.guard(on_fault="raise"):
        assert torch.compile(torch.sin, backend="aot_eager")(torch.zeros(1)) == 0
    said = capsys.readouterr().err
    assert "compared 0 of 1 call" in said and reason in said


def test_a_signal_during_a_check_reaches_the_job():
    def backend(module, _inputs):
        return lambda *args: signal.raise_signal(signal.SIGUSR1) or module(*args)

    def handler(*_):
        raise TimeoutError(torch.is_grad_enabled())

    before = signal.signal(signal.SIGUSR1, handler)
    try:
        with torch_reduce.guard(on_fault="eager") as job, pytest.raises(TimeoutError):
            torch.compile(torch.sin, backend=backend)(torch.ones(1))
        assert (job.compared, job.faults, signal.getsignal(signal.SIGUSR1)) == (1, [], handler)
    finally:
        signal.signal(signal.SIGUSR1, before)


def test_a_cgroup_bounds_the_memory_for_a_check():
    for name, text in {
        "proc/meminfo": "MemAvailable: 100 kB\n",
        "proc/self/cgroup": "0::/job/step\n",
        "sys/fs/cgroup/job/step/memory.max": "max\n",
        "sys/fs/cgroup/job/memory.max": "900\n",
        "sys/fs/cgroup/job/memory.current": "800\n",
        "sys/fs/cgroup/job/memory.stat": "inactive_file 20\nactive_file 3\n",
    }.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    assert room.free_bytes(Path()) == 123


def test_the_disk_of_the_faults_is_bounded():
    with torch_reduce.guard(max_disk=1e-3) as job:
        for function in (lambda x: x.tanh(), lambda x: x.tanh() + 1):
            torch.compile(function, backend=wrong_tanh)(torch.randn(150_000))
    assert [fault.folder is None for fault in job.faults] == [False, True]
    assert "--max-disk" in job.faults[1].message


def test_neither_a_full_disk_nor_a_kill_leaves_a_broken_folder():
    def fill_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    call = "fast(torch.randn(100_000))\nprint('the end')\n"
    run = guarded(WRONG + call, preexec_fn=fill_disk)
    assert run.stdout == "the end\n" and "could not be written" in run.stderr
    assert sorted(path.name for path in Path("faults").iterdir()) == [".lock", "logs"]
    kill = "import os\nos.fsync = lambda _: os.kill(os.getpid(), 9)\n"
    guarded(WRONG + kill + call, status=-signal.SIGKILL)
    assert [path.name for path in Path("faults").glob("[!.]*")] == ["logs"]
    guarded(WRONG + call)
    assert len(saved()) == 1 and not Path("faults/.partial").exists()


def checked_calls(step, cost, calls=200_000):
    sampler, now, checked = Sampler(0.03), 0.0, []
    sampler.note_check(0, 0, is_sample=False)
    for call in range(1, calls):
        if sampler.is_due(call, cost, now):
            sampler.note_check(now, now := now + cost, is_sample=True)
            checked.append(call)
        now += step
    return checked


@pytest.mark.parametrize("cost", [0.001, 0.1, 10])
def test_samples_keep_to_the_budget_and_reach_every_block(cost):
    checked = checked_calls(0.03, cost)
    assert 0.01 < len(checked) * cost / (200_000 * 0.03) < 0.03
    assert len({call % 4 for call in checked}) == 4


def test_ranks_of_different_speeds_check_the_same_calls():
    of_any_rank = {call for cost in (0.08, 0.09, 0.1, 0.11) for call in checked_calls(0.03, cost)}
    assert len(of_any_rank) * 0.11 / (200_000 * 0.03) < 0.03


@pytest.mark.parametrize(("need", "blocks"), [(10, {0, 1}), (500, {0})])
def test_a_sample_waits_for_a_call_with_room_on_the_gpu(need, blocks, monkeypatch):
    stats = {"peak": 200}
    found = {"allocated_bytes": {"all": stats}}
    monkeypatch.setattr(torch.cuda, "memory_stats_as_nested_dict", lambda _: found)
    footprint = room.Footprint(torch.fx.symbolic_trace(nn.Identity()))
    footprint.gpus, footprint.on_gpu = {0}, need
    with_room = set()
    for block in list(range(4)) * 10:
        stats["current"] = 100 + 50 * block  # The activations of the blocks before it.
        with_room |= {block} if footprint.keeps_gpu_peak() else set()
    assert with_room == blocks


def test_pytest_fails_just_the_tests_that_meet_a_fault(wheel_environment):
    tests = {"sound": 4, "first": 5, "sound_again": 4, "second": 5}
    Path("test_suite.py").write_text(
        WRONG + "".join(f"def test_{x}(): fast(torch.ones({n}))\n" for x, n in tests.items())
    )
    pytest_of_wheel = {"program": wheel_environment / "bin/python", "status": 1}
    said = command("-m", "pytest", "--torch-reduce", "-n1", **pytest_of_wheel).stdout
    assert "2 failed, 2 passed" in said and "compared 4 of 4 calls" in said
    places = [json.loads((folder / "fault.json").read_text())["place"] for folder in saved()]
    assert [x["test"] for x in places] == [f"test_suite.py::test_{x}" for x in ("first", "second")]
