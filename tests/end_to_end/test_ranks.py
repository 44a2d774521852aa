"""Jobs of several ranks, and tensor subclasses: their faults end as graphs for one process."""

import re
import shutil
import sys
from pathlib import Path

import pytest
from helpers import FAULTS, command, result_of, run_python

LAUNCH = ["-m", "torch.distributed.run", "--nproc-per-node", 2, "--standalone"]
LAUNCH += ["--local-addr", "127.0.0.1", "ranks.py"]
ON_ONE_GPU = [1 if word == 2 else word for word in LAUNCH]
STYLES = ["ddp", "fsdp_in_place", "fsdp_wrapped", "fsdp_whole", "checkpoint", "tensor", "sequence"]


@pytest.fixture(autouse=True)
def with_program(in_own_folder, cache):
    shutil.copy(Path(__file__).parent / "programs/ranks.py", ".")


def weights():
    return [Path(f"weights-{rank}.txt").read_text() for rank in (0, 1)]


def assert_is_one_process(result):
    assert (result["verified"], result["after"]["ops"]) == (True, 1)
    assert not re.search("distributed|fork", Path("reduced/repro.py").read_text())


def test_the_guard_checks_every_style_and_leaves_the_weights_bit_for_bit():
    assert run_python(*LAUNCH, "aot_eager", *STYLES).returncode == 0
    unguarded = weights()
    run = command("guard", "--overhead", 100, "--", sys.executable, *LAUNCH, "aot_eager", *STYLES)
    counts = re.findall(r"compared (\d+) of (\d+) calls of compiled graphs\.", run.stderr)
    assert len(counts) == 2 and all(compared == calls for compared, calls in counts), run.stderr
    assert weights() == unguarded


def test_a_fault_on_one_rank_of_a_guarded_job_stops_nobody_and_is_reduced_alone():
    run = command("guard", "--on-fault", "eager", "--", sys.executable, *LAUNCH, "wrong", "tensor")
    assert "(rank 1): call 1 of Model" in run.stderr
    assert "stays compiled, since it communicates" in run.stderr
    Path("ranks.py").unlink()
    (folder,) = Path("faults").glob("*-value-*")
    assert_is_one_process(result_of(folder, "--no-explain"))


@pytest.mark.slow
def test_every_style_is_cleared():
    result = result_of("check", "--", sys.executable, *LAUNCH, "aot_eager", *STYLES)
    assert (result["compared"]["processes"], result["compared"]["skipped"]) == (2, 0)


@pytest.mark.slow
@pytest.mark.parametrize("style", STYLES)
def test_a_fault_on_one_rank_ends_as_one_op(style):
    assert_is_one_process(result_of("--no-explain", "--", sys.executable, *LAUNCH, "wrong", style))


@pytest.mark.gpu
def test_every_style_is_cleared_with_nccl():
    result = result_of("check", "--", sys.executable, *ON_ONE_GPU, "inductor", *STYLES)
    assert result["compared"]["calls"] > 0 and result["compared"]["skipped"] == 0


@pytest.mark.gpu
@pytest.mark.parametrize("style", STYLES)
def test_a_fault_with_nccl_ends_as_one_op(style):
    run = ["--", sys.executable, *ON_ONE_GPU, "wrong", style]
    assert_is_one_process(result_of("--no-explain", "--no-workaround", *run))


def test_a_fault_below_a_subclass_ends_as_a_graph():
    Path("script.py").write_text(
        "import torch\nfrom torch.testing._internal.two_tensor import TwoTensor\n"
        "x = TwoTensor(torch.randn(4), torch.randn(4))\n"
        "torch.compile(lambda x: (x * 2).tanh() + 1)(x)\n"
    )
    backend = f"{FAULTS}/backends.py:wrong_tanh"
    assert_is_one_process(result_of("script.py", "--backend", backend, "--no-explain"))
    assert "TwoTensor" not in Path("reduced/repro.py").read_text()


LOSES_A_COLLECTIVE = """import torch
import torch.distributed as dist
from torch.distributed._functional_collectives import all_reduce

def forgetful(module, _inputs):
    for node in module.graph.nodes:
        if "all_reduce" in str(node.target):
            node.target, node.args, node.kwargs = torch.clone, node.args[:1], {}
    module.recompile()
    return module.forward

dist.init_process_group("gloo")
step = torch.compile(lambda x: all_reduce(x.sin(), "sum", dist.group.WORLD) * 2, backend=forgetful)
print(step(torch.ones(4)))
"""


@pytest.mark.slow
def test_a_fault_that_needs_two_ranks_gets_a_reproducer_that_starts_them():
    Path("ranks.py").write_text(LOSES_A_COLLECTIVE)
    result = result_of("--no-explain", "--no-workaround", "--", sys.executable, *LAUNCH)
    assert result["verified"] and "fork" in Path("reduced/repro.py").read_text()
    assert "AssertionError" in run_python("reduced/repro.py").stderr
