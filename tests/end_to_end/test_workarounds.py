"""Workarounds, each held against plain runs of the program."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from helpers import FAULTS, ROOT, around_tanh, result_of, run_python, save

import torch_reduce
from torch_reduce.source.oracle import Oracle
from torch_reduce.source.running.job import Setting
from torch_reduce.source.running.runner import Runner
from torch_reduce.workarounds.order import candidates_for
from torch_reduce.workarounds.profile import Profile
from torch_reduce.workarounds.programs import Program, is_of_other_project
from torch_reduce.workarounds.service import WorkaroundService

WRONG_TANH = f"{FAULTS / 'backends.py'}:wrong_tanh"
LAYERS = """\
import torch


def layers(x):
    hidden = (x.sin() * 2 + x).relu()
    return torch.tanh(hidden).cos().sum(0)
"""
TRAIN = """\
import torch
from layers import layers


def wrong_tanh(module, _inputs):
    for node in module.graph.nodes:
        if "tanh" in str(node.target):
            node.op, node.target = "call_function", torch.cos
    module.recompile()
    return module.forward


fast = torch.compile(layers, backend=wrong_tanh, fullgraph=True)
for step in range(3):
    x = torch.arange(6.0).view(3, 2) / (step + 1)
    print(torch.equal(fast(x), layers(x)))
"""


def apply_patch(folder="reduced"):
    subprocess.run(["patch", "-p1", "-i", f"{folder}/workaround.patch"], check=True)


def test_a_patch_for_a_script_of_two_files(cache):
    Path("layers.py").write_text(LAYERS)
    Path("train.py").write_text(TRAIN)
    result = torch_reduce.reduce("train.py", cache=cache, jobs=4)
    assert (Path("layers.py").read_text(), Path("train.py").read_text()) == (LAYERS, TRAIN)
    best = result.json["ways_out"][0]
    assert (best["kind"], best["proven_on"], best["in_patch"]) == ("uncompiled", "command", True)
    assert (Path(best["file"]).name, best["line"], best["calls"]) == ("layers.py", 6, 3)
    assert result.json["workaround"] == {"change": best["change"], "code": best["lines"]}
    assert min(best["seconds"], *map(result.json["speeds"].get, ("compiled", "eager"))) > 0
    assert any("the fault stays" in line for line in result.json["ways_tried"])
    assert result.patch.name == "workaround.patch"
    assert "It can go once the repro.py" in result.patch.read_text()
    apply_patch()
    patched = subprocess.run(
        ["env", "TORCH_LOGS=graph_code", sys.executable, "train.py"], capture_output=True, text=True
    )
    assert patched.stdout == "True\n" * 3
    assert ".sin()" in patched.stderr and ".cos()" in patched.stderr


@pytest.mark.parametrize("mark", ["pyproject.toml", "layers-1.0.dist-info"])
def test_a_library_is_not_patched_wherever_it_lies(mark):
    for name in ("library/layers/ops.py", f"library/{mark}", "own/models/net.py", f"own/{mark}"):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).touch()
    homes = ["own/runs"]
    assert is_of_other_project(Path("library/layers/ops.py").absolute(), homes)
    assert not is_of_other_project(Path("own/models/net.py").absolute(), homes)


def test_lines_for_a_live_model(cache):
    inputs = [torch.randn(3, 2)]
    result = torch_reduce.reduce(around_tanh, inputs, backend=WRONG_TANH, cache=cache, jobs=4)
    best = result.ways_out[0]
    assert (best.change, best.proven_on) == ("keep tanh out of the compiler", "model")
    assert "@torch.compiler.disable" in best.lines
    assert result.patch is None and not Path("reduced/workaround.patch").exists()


def test_a_proof_can_leave_the_verdict_to_the_graph_check(tmp_path):
    service = WorkaroundService(tmp_path)
    setting = Setting(*[str(tmp_path)] * 3, "", 0, None, None, 60, 60, 8 << 30)
    service.oracle = Oracle(Runner(setting, tmp_path))
    text = """import torch
actual = torch.compile(torch.sin, backend="eager")(torch.ones(2))
torch.testing.assert_close(actual, actual + 1e-3)"""

    def verdict(*, heeds):
        return service.run(text, "", "", None, tells_passes=False, heeds_assertion=heeds).verdict

    assert (verdict(heeds=True), verdict(heeds=False)) == ("mismatch", "match")


def test_the_setting_that_the_culprit_has_seen_to_help_comes_first():
    Path("events").write_text('{"event": "applied", "kind": "pass", "name": "remove_noop_ops"}\n')
    program = Program.of_text("import torch", Profile(Path("events")))
    statement = "torch._inductor.config.split_reductions = False"
    first = next(candidates_for(program, None, "inductor", "cpu", statement))
    assert [change.summary for change in first.changes(program)] == [f"set {statement}"]


def test_turning_off_all_compilation_is_no_workaround(cache):
    result = torch_reduce.reduce(torch.tanh, [torch.randn(3)], backend=WRONG_TANH, cache=cache)
    assert result.ways_out == [] and result.json["workaround"] is None
    assert any("nothing of that call is compiled" in line for line in result.json["ways_tried"])


@pytest.mark.slow
def test_a_resumed_run_finds_what_was_skipped(cache):
    model = save(around_tanh, torch.randn(3, 2))
    options = ["--setup", FAULTS / "wrong_tanh.py", "--device", "cpu", "--cache", cache]
    assert result_of(*model, *options, "--no-workaround")["ways_tried"] == []
    resumed = torch_reduce.reduce("reduced", workaround=True, cache=cache)
    best = resumed.ways_out[0]
    assert "post_grad_custom_post_pass" in best.change and best.proven_on == "model"
    check = "x = torch.randn(9); torch.testing.assert_close(torch.compile(torch.tanh)(x), x.tanh())"
    setup = (FAULTS / "wrong_tanh.py").read_text()
    assert run_python("-c", f"{setup}\n{check}").returncode == 1
    assert run_python("-c", f"{setup}\n{best.lines}\n{check}").returncode == 0


@pytest.mark.slow
def test_a_patch_for_a_fault_that_only_source_keeps_and_again_on_resuming(cache):
    shutil.copy(ROOT / "benchmarks/corpus/programs/helper_object_loses_log.py", "train.py")
    result = result_of("--cache", cache, "--jobs", 4, "--", sys.executable, "-m", "train")
    assert (result["form"], result["ways_out"][0]["proven_on"]) == ("source", "command")
    patch = Path("reduced/workaround.patch").read_text()
    assert result_of("reduced", "--cache", cache)["ways_out"][0]["in_patch"]
    assert Path("reduced/workaround.patch").read_text() == patch
    apply_patch()
    assert run_python("train.py").stdout.startswith("18 samples")
    # The command is patched now, so nothing new can be proven on it, and the earlier proof stands.
    later = result_of("reduced", "--cache", cache)
    assert later["ways_out"][0]["proven_on"] == "command"
    assert any("no longer shows the fault" in note for note in later["notes"])
    assert Path("reduced/workaround.patch").read_text() == patch
