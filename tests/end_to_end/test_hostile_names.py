"""What comes from the user's model stays text."""

import json
from pathlib import Path

import torch
from helpers import FAULTS, HAS_TANH, command, opened_page, run_python, save

NAME = """<img src=x onerror=alert(1)>"'$(touch ran)`touch ran`"""


def test_names_stay_text_in_the_page_the_report_and_the_reproducer():
    model = torch.nn.Sequential()
    model.add_module("<img src=x>", torch.nn.Tanh())
    _, *inputs = save(model, torch.randn(3))
    source = Path("model.pt").rename(f"{NAME}.pt")
    Path(f"{NAME}.py").write_text("print('set up')")
    command(source, *inputs, *HAS_TANH, "--setup", f"{NAME}.py")

    with opened_page("reduced") as page:
        assert NAME in page.inner_text("body")
        assert page.locator("img").count() == 0
    prose = Path("reduced/report.md").read_text().split("```")[::2]
    assert "<img" not in "".join(prose)
    text = Path("reduced/repro.py").read_text()
    Path("reduced/repro.py").write_text(text.replace("torch.compile(f)", "f"))
    assert run_python("reduced/repro.py").stdout.startswith("set up")
    assert not list(Path().rglob("ran"))


def test_an_error_with_a_surrogate_and_escapes_is_a_fault_and_drives_no_terminal(monkeypatch):
    monkeypatch.setenv("RAISED", r"bad \udcff name \x1b[2J \x9b2J")
    backend = f"{FAULTS}/backends.py:raises"
    run = command(*save(torch.tanh, torch.ones(1)), "--backend", backend, "--no-explain")
    assert r"exception: RuntimeError: bad \udcff name" in run.stdout
    for text in (run.stdout, run.stderr, Path("reduced/report.md").read_text()):
        assert not {"\x1b", "\x9b"} & set(text)
    assert json.loads(Path("reduced/result.json").read_text())["verified"]
