import contextlib
import json
import subprocess
import sys
from pathlib import Path

import make
import pytest
import torch

import torch_reduce

ROOT = Path(__file__).parents[2]
FAULTS = Path(__file__).parent / "faults"
COMMAND = Path(torch_reduce.__file__).parent / "bin/torch-reduce"
# An oracle that needs no compiler, for tests of everything around the oracle.
HAS_TANH = ["--test", "grep -q tanh repro.py", "--candidate-format", "pt", "--device", "cpu"]


def command(*arguments, status=0, timeout=900, program=COMMAND, **options):
    words = [str(word) for word in (program, *arguments)]
    run = subprocess.run(words, capture_output=True, text=True, timeout=timeout, **options)
    assert run.returncode == status, run.stdout + run.stderr
    return run


def old_python(version):
    """`make test` installs them where it has micromamba."""
    python = ROOT / f".venv/pytorch-{version}/bin/python"
    if not python.exists():
        pytest.skip(f"PyTorch {version} is not installed")
    return python


def result_of(*arguments, status=0):
    return json.loads(command("--json", *arguments, status=status).stdout)


def refusal(*arguments):
    return command(*arguments, status=2).stderr.splitlines()[-1]


def run_python(*arguments, **options):
    words = [str(word) for word in (sys.executable, *arguments)]
    return subprocess.run(words, capture_output=True, text=True, timeout=900, **options)


def save(function, *inputs, folder="."):
    """Traces the function, and returns the arguments that name its files."""
    folder = Path(folder)
    folder.mkdir(exist_ok=True)
    torch.jit._trace.trace(function, inputs, check_trace=False).save(str(folder / "model.pt"))
    torch.save(inputs, folder / "inputs.pt")
    return [folder / "model.pt", "--inputs", folder / "inputs.pt"]


def around_tanh(x):
    return (torch.tanh(x.sin() * 2) + x).cos().sum(0)


def corpus_case(name, host=None, device="cpu", folder="."):
    """Writes a case of the corpus, and returns the command's arguments for it."""
    folder = Path(folder).absolute()
    case = make.Case(next(ROOT.glob(f"benchmarks/corpus/*/{name}.py")), host, 1, device)
    case.write(folder)
    flags = json.loads((folder / "case.json").read_text())["flags"]
    flags = [folder / flag if flag == "setup.py" else flag for flag in flags]
    return [folder / "model.pt", "--inputs", folder / "inputs.pt", *flags]


def corpus_options(name, host=None, device="cpu"):
    """The same for the library, whose workers stay warm from test to test."""
    model, *words = corpus_case(name, host, device)
    options = {"model": model, "grad": "--grad" in words}
    words = [word for word in words if word != "--grad"]
    for flag, value in zip(words[::2], words[1::2]):
        options[flag[2:].replace("-", "_")] = value
    return options


def conditions(result, factor):
    return " ".join(entry.text for entry in result.conditions if entry.factor == factor)


@contextlib.contextmanager
def opened_page(folder):
    """The run's report.html in a real browser, which must need nothing else for it."""
    from playwright.sync_api import sync_playwright  # The GPU tests do without it.

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path="/usr/bin/chromium").new_page()
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(Path(folder, "report.html").absolute().as_uri())
        assert len(requests) == 1
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        yield page


def assert_reported(result):
    assert result.json["verified"]
    with opened_page(result.reproducer.parent) as page:
        assert f"{result.kind}:" in page.inner_text("body")


def files_in(folder):
    """Each entry's mode, and for a file its time and content."""
    entries = (path for path in Path(folder).rglob("*") if "__pycache__" not in path.parts)
    return {
        str(path.relative_to(folder)): (
            path.lstat().st_mode,
            path.is_file() and (path.stat().st_mtime_ns, path.read_bytes()),
        )
        for path in entries
    }
