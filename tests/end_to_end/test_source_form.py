"""Faults that no graph keeps, reduced as Python against the real compiler."""

import functools
import json
import multiprocessing
import os
import signal
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict
from pathlib import Path

import package_case
import programs
import pytest
from helpers import COMMAND, ROOT, command, opened_page, result_of, run_python
from stand_ins import SOUND, index_of

from torch_reduce.source.devices import on_cpu
from torch_reduce.source.running.job import Setting
from torch_reduce.source.service import Service

CORPUS = ROOT / "benchmarks/corpus/programs"


def assert_stands_alone(needs, most_lines, folder="reduced"):
    repro = Path(folder, "repro.py").absolute()
    assert programs.flaw_of(repro, needs) == ""
    assert sum(bool(line.strip()) for line in repro.read_text().splitlines()) <= most_lines


def test_a_package_under_pytest_ends_in_one_file_even_if_killed_on_the_way(cache, monkeypatch):
    package_case.write(Path())
    files = {file: file.read_bytes() for file in Path().rglob("*.py")}
    words = [COMMAND, "--cache", cache, "--", sys.executable, "-m", "pytest", "-q"]
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True) as run:
        is_saved = Path("reduced/result.json").exists
        assert any("reducing" in line and is_saved() for line in run.stderr)
        run.send_signal(signal.SIGKILL)
    killed = json.loads(Path("reduced/result.json").read_text())
    assert killed["status"] == "running"

    with index_of({"90.0.0": SOUND}, monkeypatch):
        result = result_of("reduced", "--no-workaround", "--cache", cache, "--versions", "2.0..")
    assert result["releases"]["first_fixed"] == "90.0.0"
    assert result["culprit"]["layer"] == "dynamo"
    assert result["explained_files"] == ["test_repro.py"]
    assert (result["form"], result["status"], result["verified"]) == ("source", "finished", True)
    assert result["before"]["lines"] >= 1000
    assert result["after"]["lines"] < killed["after"]["lines"]
    assert result["first_failing_stage"] == "eager"
    assert any("dynamic" in entry["text"] for entry in result["does_not_matter"])
    assert_stands_alone("register_forward_hook", 30)
    assert files == {file: file.read_bytes() for file in files}
    assert "dynamo, cpu" in Path("reduced/report.md").read_text().splitlines()[0]
    with opened_page("reduced") as page:
        assert "test_model.py" in page.inner_text("body")
        where = result["location"]
        assert (
            page.inner_text("mark")
            == Path(where["file"]).read_text().split("\n")[where["line"] - 1]
        )


@pytest.fixture(scope="module")
def clean_process():
    """Candidates are forks, which hang if their parent has started OpenMP's threads."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        yield process


@functools.cache
def service_in(folder):
    return Service(Path(folder))


def answer_in(folder, path, request):
    import torch._dynamo  # noqa: F401  As a fork server has.

    sys.path[:] = path
    os.chdir(Path(folder).parent)
    return json.loads(json.dumps(service_in(folder).answer(request)["answer"], default=asdict))


@pytest.fixture
def ask(tmp_path, clean_process):
    """A worker's side alone, which spares each test the start of the whole product."""
    for name in ("user", "worker"):
        Path(name).mkdir()
    user, worker = (str(tmp_path / name) for name in ("user", "worker"))
    setting = vars(Setting(user, user, worker, "", 0, None, None, 60, 60, 8 << 30))

    def run(question, **arguments):
        request = {"setting": setting, "method": question, "arguments": arguments}
        return clean_process.submit(answer_in, worker, sys.path, request).result()

    return run


def start_of(ask, text, calls=0):
    Path("user/program.py").write_text(text)
    command = {"test": "", "backend": "", "calls": calls, "rank": 0, "ranks": 1}
    return ask("gather", words=["python", "program.py"], **command)["sources"][0]["text"]


@pytest.mark.parametrize(
    "loop",
    ["for _ in range(1, 1001)", "for _ in range(STEPS)", "for _ in iter(int, 1)", "while STEPS"],
)
def test_a_loop_ends_with_the_call_that_differs(ask, loop):
    opening = "import torch\nSTEPS = 1000\nfast = torch.compile(print, disable=True)\n"
    start = start_of(ask, f"{opening}{loop}:\n    fast('step')\n", calls=2)
    assert run_python("-c", start).stdout == "step\nstep\n"


def test_a_program_for_a_gpu_is_moved_to_the_cpu():
    program = "x = torch.ones(2, device='cuda:1').cuda()\ntorch.cuda.synchronize()"
    assert on_cpu(program) == "x = torch.ones(2, device='cpu').cpu()\ntorch.cuda.synchronize()"
    assert on_cpu("x = torch.ones(2)") == ""


@pytest.mark.parametrize(
    ("name", "opening", "check"),
    [
        ("helper_object_loses_log", "", "assert actual == expected"),
        (
            "../reports/late_forward_hook_is_ignored",
            "import random\nown = random.Random(3)\n",
            "run(torch.compile)",
        ),
    ],
    ids=["beside", "twice"],
)
def test_what_differs_is_found_and_checked_by_the_program_itself(ask, name, opening, check):
    text = start_of(ask, opening + (CORPUS / f"{name}.py").read_text())
    answer = ask("check", text=text, checks_itself=False)
    fault = answer["fault"]
    marked = ask("mark", text=text, lines=answer["lines"], fault=fault)[0]
    repro = ask("reproducers", text=marked["text"], fault=fault, lines=[])[0]["text"]
    assert check in repro
    assert ask("check", text=repro, checks_itself=True)["fault"]["kind"] == fault["kind"]


def test_a_gradient_that_no_variable_holds_is_marked(ask):
    text = (
        "import torch\n"
        "def backend(graph, _):\n    return lambda x: [2 * x.sin() - x.sin().detach()]\n"
        "x = torch.ones(2, requires_grad=True)\n"
        "y = torch.compile(lambda x: x.sin(), backend=backend)(x)\n"
        "torch.autograd.grad(y.sum(), x)\n"
    )
    answer = ask("check", text=text, checks_itself=False)
    marked = ask("mark", text=text, lines=answer["lines"], fault=answer["fault"])[0]
    assert "observe__(torch.autograd.grad(" in marked["text"]
    # As on a GPU, no line of the program is on the stack of the backward.
    in_thread = "other = threading.Thread(target=y.sum().backward)\nother.start(), other.join()"
    text = text.replace("torch.autograd.grad(y.sum(), x)", f"import threading\n{in_thread}")
    assert ask("check", text=text, checks_itself=False)["lines"] == [len(text.splitlines())]


def test_a_backward_is_checked_against_its_own_forward(ask):
    text = (
        "import torch, torch._functorch.config\n"
        "torch._functorch.config.activation_memory_budget = 0.0\n"
        "net = torch.nn.Sequential(torch.nn.Linear(32, 32), torch.nn.Dropout(0.4))\n"
        "fast = torch.compile(net, backend='aot_eager')\n"
        "loss = fast(torch.randn(32)).sum()\nloss.backward()\nobserve__(net[0].weight.grad)"
    )
    fault = {"kind": "gradient", "aspect": "own forward", "message": "", "raised": None}
    repro = ask("reproducers", text=text, fault=fault, lines=[])[0]["text"]
    assert ask("check", text=repro, checks_itself=True)["fault"]["kind"] == "gradient"
    sound = repro.replace("budget = 0.0", "budget = 1.0")
    assert ask("check", text=sound, checks_itself=True)["verdict"] == "match"


def test_a_scan_with_gradients_is_valid_without_compilation(ask):
    text = (
        (CORPUS / "scan_of_tanh_raises.py").read_text().replace("fullgraph=True", "backend='eager'")
    )
    assert (
        ask("check", text=text.replace("range(2)", "[0]"), checks_itself=False)["verdict"]
        == "match"
    )


def test_asking_whether_it_is_compiled_is_no_fault(ask):
    asks = "lambda x: x + torch.compiler.is_compiling()"
    text = start_of(ask, f"import torch\ntorch.compile({asks}, backend='eager')(torch.ones(2))")
    assert ask("check", text=text, checks_itself=False)["verdict"] == "match"


def test_a_librarys_class_is_copied_in_with_what_it_needs(ask, tmp_path, monkeypatch):
    Path("site-packages").mkdir()
    Path("site-packages/shelf.py").write_text(
        "from torch import nn\nWIDTH = 2\nclass Head(nn.Module):\n"
        "  def forward(self, x):\n    return x * WIDTH\n"
    )
    monkeypatch.syspath_prepend(tmp_path / "site-packages")
    call = "torch.compile(shelf.Head(), backend='eager')(torch.ones(2))"
    (source,) = ask("inline", text=f"import shelf, torch\n{call}")
    assert "class Head(nn.Module):" in source["text"]
    assert "from shelf import WIDTH\n" in source["text"]
    assert ask("check", text=source["text"], checks_itself=False)["verdict"] == "match"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "needs", "form", "lines"),
    [
        ("llama_swapped_head_is_stale", "register_forward_hook", "source", 20),
        ("generator_loses_return_value", "yield", "source", 30),
        ("planted_in_spawned_child", "erf", "graph", 20),
    ],
)
def test_a_reproducer_needs_no_library_and_no_other_file(cache, name, needs, form, lines):
    # PyTorch 2.16 notices a swapped head, but not yet a late hook.
    hook = "model.lm_head.register_forward_hook(lambda _module, _args, y: y * 2)"
    text = (CORPUS / f"{name}.py").read_text().replace('vars(model)["lm_head"] = task_head', hook)
    Path("program.py").write_text(text)
    result = result_of("program.py", "--no-explain", "--cache", cache)
    assert (result["form"], result["companions"], result["libraries"]) == (form, [], {})
    assert_stands_alone(needs, lines)


@pytest.mark.slow
def test_a_program_that_writes_outside_its_folder_does_so_once(cache, tmp_path):
    Path("project").mkdir()
    text = (CORPUS / "helper_object_loses_log.py").read_text()
    Path("project/main.py").write_text(f"open({str(tmp_path / 'log')!r}, 'a').write('x')\n{text}")
    command("main.py", "--no-explain", "--cache", cache, cwd="project")
    assert Path("log").read_text() == "x"


def test_an_exception_that_only_the_backend_loses_is_a_fault(ask):
    text = (
        "import torch\n"
        "fast = torch.compile(lambda x: x // (x - 1), backend=lambda *_: lambda x: [x])\n"
        "try:\n    fast(torch.ones(2, dtype=torch.int64))\nexcept RuntimeError:\n    pass\n"
    )
    fault = ask("check", text=text, checks_itself=False)["fault"]
    assert (fault["kind"], fault["aspect"]) == ("state", "RuntimeError")
