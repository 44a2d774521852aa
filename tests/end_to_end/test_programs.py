"""The verdict on the user's own program, as they run it."""

import os
import shutil
import sys
from pathlib import Path

import psutil
import pytest
import torch
from helpers import FAULTS, ROOT, command, refusal, result_of, run_python

import torch_reduce

PROGRAMS = Path(__file__).parent / "programs"
CORPUS = ROOT / "benchmarks/corpus/programs"
PYTHON = [sys.executable, "-m"]
TWO_RANKS = ["--nproc-per-node", "2", "--standalone", "--local-addr", "127.0.0.1"]


@pytest.fixture(autouse=True)
def with_training_program(in_own_folder, cache):
    shutil.copy(PROGRAMS / "training.py", ".")


def script(text):
    Path("script.py").write_text("import os, sys, torch\n" + text)
    return "script.py"


def with_backend(body, then="f(torch.ones(3, requires_grad=True)).sum().backward()"):
    """A program whose backend runs `body`, with the graph's right result as `y`."""
    return script(
        f"def backend(graph, _):\n    def run(*args):\n        (y,) = graph(*args)\n"
        f"        {body}\n"
        "        return (y,)\n    return run\n"
        f"f = torch.compile(lambda x: x.sin(), backend=backend)\n{then}\n"
    )


def test_healthy_habits_are_cleared_and_unchanged():
    result = result_of("check", PROGRAMS / "habits.py")
    assert result["compared"]["calls"] > 40
    assert result["compared"]["backward_passes"] > 20
    assert result["compared"]["skipped"] == 0


def test_watching_leaves_the_weights_bit_for_bit():
    assert run_python("training.py", 20).returncode == 0
    unwatched = Path("weights-0.txt").read_text()
    Path("weights-0.txt").unlink()
    said = command("check", "training.py", "--", 20).stdout
    assert "40 calls and 20 backward passes of 2 graphs in 1 process" in said
    assert Path("weights-0.txt").read_text() == unwatched


@pytest.mark.slow
def test_a_fault_at_step_500_of_a_module_run():
    result = result_of("check", "--", *PYTHON, "training", 600, 500, status=1)
    where = result["location"]
    assert (where["call"], where["module"], Path(where["file"]).name) == (
        500,
        "Net",
        "training.py",
    )
    assert "fast(x)" in Path("training.py").read_text().splitlines()[where["line"] - 1]


def test_max_calls_stops_before_the_fault_and_says_so():
    said = command("check", "--max-calls", 4, "training.py", "--", 50, 5).stdout
    assert "4 calls and 4 backward passes" in said
    assert "stopped after 4 calls" in said


def test_a_fault_under_pytest():
    result = result_of("check", "--", *PYTHON, "pytest", "training.py", status=1)
    assert (result["symptom"]["kind"], result["location"]["call"]) == ("value", 2)


def test_a_fault_in_the_second_rank_ends_every_process():
    launch = [*PYTHON, "torch.distributed.run", *TWO_RANKS]
    result = result_of("check", "--", *launch, "training.py", 50, 3, status=1)
    assert (result["location"]["process"], result["location"]["call"]) == ("rank 1", 3)
    assert result["compared"]["processes"] == 2
    here = [p for p in psutil.process_iter(["cwd"]) if p.info["cwd"] == str(Path.cwd())]
    assert not psutil.wait_procs([p for p in here if p.pid != os.getpid()], timeout=20)[1]


@pytest.mark.slow
def test_a_fault_under_accelerate():
    launch = [*PYTHON, "accelerate.commands.launch", "--cpu"]
    assert result_of("check", "--", *launch, "training.py", 5, 4, status=1)["location"]["call"] == 4


@pytest.mark.parametrize(
    ("name", "kind", "call"),
    [
        pytest.param("helper_object_loses_log", "state", 1, marks=pytest.mark.slow),
        ("index_error_skips_handler", "exception", 2),
        ("counter_buffer_wrong_gradient", "gradient", 1),
        ("aoti_running_stats_raise", "exception", 1),
    ],
)
def test_real_faults(name, kind, call):
    result = result_of("check", CORPUS / f"{name}.py", status=1)
    assert (result["symptom"]["kind"], result["location"]["call"]) == (kind, call)
    assert Path(result["location"]["file"]).stem == name


@pytest.mark.parametrize(
    ("body", "kind", "said"),
    [
        ("y = y.detach()", "metadata", "requires_grad"),
        ("torch.set_default_dtype(torch.float64)", "state", "the default dtype"),
        ("os.abort()", "crash", "SIGABRT"),
        ("__import__('time').sleep(600)", "hang", "no result after 5 s"),
        ("y.register_hook(lambda _: 1 / 0)", "exception", "ZeroDivisionError"),
    ],
)
def test_how_a_call_fails(body, kind, said):
    result = result_of("check", with_backend(body), "--timeout", 5, status=1)
    assert result["symptom"]["kind"] == kind
    assert said in result["message"]


def test_a_backward_that_contradicts_its_own_forward():
    program = script(
        "import torch._inductor.config as config\n"
        "def backend(graph, _):\n"
        "    if config.fallback_random: return graph\n"
        "    def run(x):\n"
        "        torch.rand(1)\n"
        "        forward, backward = graph(x)[0], graph(x)[0]\n"
        "        return (backward + (forward - backward).detach(),)\n"
        "    return run\n"
        "f = torch.compile(lambda x: torch.nn.functional.dropout(x.sin()), backend=backend)\n"
        "f(torch.randn(500, requires_grad=True)).sum().backward()\n"
    )
    assert "contradicts the call's own forward" in result_of("check", program, status=1)["message"]


def test_a_gradient_that_a_result_retains():
    program = ROOT / "benchmarks/corpus/reports/retained_gradient_is_missing.py"
    assert "result[" in result_of("check", program, status=1)["message"]


def test_dropout_under_autocast_is_judged_with_aligned_streams():
    program = script(
        "net = torch.nn.Sequential(torch.nn.Linear(8, 64), torch.nn.Dropout(), torch.nn.Tanh())\n"
        "with torch.autocast('cpu'):\n"
        "    torch.compile(net)(torch.randn(4, 8)).sum().backward()\n"
    )
    assert "with the streams aligned" in result_of("check", program)["message"]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("print(1)", "calls no compiled code"),
        ("torch.compile(torch.sin, backend='eager')(torch.ones(1))\n1 / 0", "fails without any"),
    ],
)
def test_no_comparison_is_no_all_clear(text, said):
    assert said in refusal("check", script(text))


def test_an_archive_that_the_program_saves():
    program = script(
        "torch.export.save(torch.export.export(torch.nn.Tanh(), (torch.ones(3),)), 'm.pt2')"
    )
    backend = f"{FAULTS}/backends.py:wrong_tanh"
    assert result_of("check", program, "--backend", backend, status=1)["location"]["line"] == 2


@pytest.mark.slow
def test_the_calls_of_a_package():
    program = script(
        "net = torch.nn.Sequential(torch.nn.BatchNorm1d(3), torch.nn.Tanh())\n"
        "exported = torch.export.export(net.eval(), (torch.ones(2, 3),))\n"
        "package = torch._inductor.aoti_compile_and_package(exported)\n"
        "torch._inductor.aoti_load_package(package)(torch.randn(2, 3))\n"
    )
    assert result_of("check", program)["compared"]["calls"] == 1
    result = result_of("check", program, "--setup", FAULTS / "wrong_tanh.py", status=1)
    assert result["symptom"]["kind"] == "value"


def test_a_capture_keeps_the_settings_of_its_call(monkeypatch):
    monkeypatch.setenv("TORCHINDUCTOR_FREEZING", "1")
    program = script(
        "from torch.nn.attention import SDPBackend, sdpa_kernel\n"
        "torch.backends.mkldnn.enabled = False\n"
        "torch.set_num_threads(97)\n"
        "x = torch.ones(5, 3)\n"
        "torch._dynamo.mark_dynamic(x, 0)\n"
        "with sdpa_kernel(SDPBackend.MATH):\n"
        "    torch.compile(lambda x: x.tanh(), fullgraph=True, mode='reduce-overhead')(x)\n"
    )
    command("check", program, "--test", f"cp repro.py {Path.cwd()}", status=1)
    text = Path("repro.py").read_text()
    for part in (
        *(
            "fullgraph=True",
            "mode='reduce-overhead'",
            "config.freezing = True",
            "set_num_threads(97)",
        ),
        *("mkldnn.enabled = False", "enable_flash_sdp(False)", "mark_dynamic(x, 0)"),
    ):
        assert part in text
    assert "dynamic=True" not in text
    assert "mark_dynamic(x, 1)" not in text


def test_a_capture_has_the_calls_constants_and_none_of_dynamos_own_settings():
    function = "lambda x: x.tanh() * torch.tensor([7])"
    program = script(f"torch.compile({function}, dynamic=True)(torch.ones(5, 3))\n")
    command("check", program, "--test", f"cp repro.py {Path.cwd()}", status=1)
    text = Path("repro.py").read_text()
    assert "dynamic=True" in text and "config" not in text
    assert "full.default([1], 7" in text.partition("return")[0], "a compiler sees that constant"


def test_the_library_uses_a_live_models_own_backend():
    wrong_tanh = __import__("runpy").run_path(FAULTS / "backends.py")["wrong_tanh"]
    model = torch.nn.Sequential(torch.nn.Linear(3, 3), torch.nn.Tanh())
    assert torch_reduce.check(torch.compile(model, backend=wrong_tanh), [torch.ones(3)]).found_fault
    model.compile(backend=lambda graph, examples: wrong_tanh(graph, examples))
    assert torch_reduce.check(model, [torch.ones(3)]).found_fault
    assert not torch_reduce.check(model, [torch.ones(3)], backend="eager").found_fault


def test_a_named_backend_takes_the_place_of_the_programs_own_also_if_it_is_the_default():
    words = ["check", script("torch.compile(torch.tanh, backend='eager')(torch.ones(9))")]
    words += ["--setup", FAULTS / "wrong_tanh.py"]
    assert result_of(*words)["verdict"] == "match"
    assert result_of(*words, "--backend", "inductor", status=1)["symptom"]["kind"] == "value"


def test_a_call_that_replaces_its_checkpoint_still_leaves_one():
    text = """import pathlib
def save(x, number):
    for old in pathlib.Path().glob("best-*.pt"):
        old.unlink()
    torch.save(x, "new.pt")
    os.replace("new.pt", f"best-{number}.pt")
@torch.compile(backend="eager")
def step(x, number):
    save(x + 1, number)
step(torch.ones(2), 1), step(torch.ones(2), 2)
"""
    command("check", script(text))
    assert [file.name for file in Path().glob("*.pt")] == ["best-2.pt"]
