"""Faults that no graph keeps, reduced as Python against the real compiler."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import package_case
import programs
import pytest
from helpers import COMMAND, ROOT, opened_page, result_of

import torch_reduce

CORPUS = ROOT / "benchmarks/corpus/programs"




def assert_stands_alone(needs, most_lines, folder="reduced"):
    repro = Path(folder, "repro.py").absolute()
    assert programs.flaw_of(repro, needs) == ""
    assert sum(bool(line.strip()) for line in repro.read_text().splitlines()) <= most_lines


def test_a_package_under_pytest_ends_in_one_file_even_if_killed_on_the_way(cache):
    package_case.write(Path())
    files = {file: file.read_bytes() for file in Path().rglob("*.py")}
    words = [COMMAND, "--cache", cache, "--", sys.executable, "-m", "pytest", "-q"]
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True) as run:
        assert any("statements" in line for line in run.stderr)
        run.send_signal(signal.SIGKILL)
    killed = json.loads(Path("reduced/result.json").read_text())
    assert killed["status"] == "running"

    result = result_of("reduced", "--cache", cache)
    assert (result["form"], result["status"], result["verified"]) == ("source", "finished", True)
    assert result["before"]["lines"] >= 1000
    assert result["after"]["lines"] < killed["after"]["lines"]
    assert result["first_failing_stage"] == "eager"
    assert any("dynamic" in entry["text"] for entry in result["does_not_matter"])
    assert_stands_alone(r"vars\(", 30)
    assert files == {file: file.read_bytes() for file in files}
    assert "a program of" in Path("reduced/report.md").read_text()
    with opened_page("reduced") as page:
        assert "test_model.py" in page.inner_text("body")
