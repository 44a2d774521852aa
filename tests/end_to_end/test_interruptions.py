"""Real processes and real signals."""

import json
import os
import resource
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest
import torch
from helpers import COMMAND, FAULTS, HAS_TANH, around_tanh, command, refusal, result_of, save

# Logs each candidate, and stalls from the sixth on while the file `stall` exists.
STALLING = """
cksum < repro.py >> {0}/seen
while [ $(wc -l < {0}/seen) -gt 5 ] && [ -e {0}/stall ]; do touch {0}/stalled; sleep 0.1; done
grep -q tanh repro.py
"""


def wait_until(condition):
    for _ in range(1200):
        if condition():
            return
        time.sleep(0.1)
    pytest.fail("it never happened")


def processes_using(folder):
    found = []
    for environment in Path("/proc").glob("[0-9]*/environ"):
        try:
            if os.fsencode(folder) in environment.read_bytes():
                found.append(environment.parent.name)
        except OSError:
            continue
    return found


def start(*arguments):
    Path("scratch").mkdir(exist_ok=True)
    environment = {**os.environ, "TMPDIR": str(Path("scratch").absolute())}
    return subprocess.Popen([COMMAND, *arguments], env=environment)


def assert_nothing_is_left():
    scratch = Path("scratch").absolute()
    wait_until(lambda: not processes_using(scratch) and not any(scratch.iterdir()))


@pytest.fixture
def stalled(tmp_path):
    Path("stall").touch()
    model = save(around_tanh, torch.randn(4, 6))
    process = start(*model, "--test", STALLING.format(tmp_path), "--jobs", "1", "--no-explain")
    wait_until(Path("stalled").exists)
    yield process
    process.kill()
    process.wait()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_keeps_the_best_result(stalled, number):
    stalled.send_signal(number)
    assert stalled.wait(timeout=60) == 130
    result = json.loads(Path("reduced/result.json").read_text())
    assert result["status"] == "interrupted"
    assert result["after"]["ops"] < result["before"]["ops"]
    assert "tanh" in Path("reduced/repro.py").read_text()
    assert_nothing_is_left()


def test_a_killed_run_resumes_without_repeating_checks(stalled):
    stalled.kill()
    assert_nothing_is_left()
    finished = Path("seen").read_text().splitlines()[:5]
    Path("stall").unlink()
    assert result_of("reduced")["after"].items() >= {"ops": 1, "elements": 1}.items()
    confirmed, *later = Path("seen").read_text().splitlines()[6:]
    assert confirmed in finished
    assert not set(finished) & set(later)


def test_a_second_run_on_one_folder_is_refused(stalled):
    assert "another" in refusal("reduced")


@pytest.mark.slow
def test_a_kill_leaves_no_compiler_behind():
    model = save(around_tanh, torch.randn(4, 6))
    process = start(*model, "--device", "cpu")

    def is_compiling():
        pids = processes_using(Path("scratch").absolute())
        names = subprocess.run(["ps", "-o", "comm=", *pids], capture_output=True, text=True)
        return "cc1plus" in names.stdout

    wait_until(is_compiling)
    process.kill()
    process.wait()
    assert_nothing_is_left()


def test_the_time_limit_keeps_the_best_result(tmp_path):
    Path("stall").touch()
    model = save(around_tanh, torch.randn(4, 6))
    result = result_of(*model, "--test", STALLING.format(tmp_path), "--time-limit", 8)
    assert result["status"] == "time limit"
    assert "tanh" in Path("reduced/repro.py").read_text()


def test_a_programs_verdict_outlasts_an_interrupted_search_for_its_graph():
    Path("script.py").write_text("import torch\ntorch.compile(lambda x: x.tanh())(torch.ones(2))\n")
    backend = f"{FAULTS}/backends.py:wrong_but_stalls_on_candidates"
    words = [COMMAND, "script.py", "--backend", backend, "--json", "--jobs", "1"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as run:
        assert any("(script.py:2) differs" in line for line in run.stderr)
        run.send_signal(signal.SIGINT)
        result = json.loads(run.communicate(timeout=60)[0])
    assert (result["status"], result["verdict"]) == ("interrupted", "mismatch")
    assert result["location"]["line"] == 2


def test_a_killed_worker_is_not_the_users_fault(tmp_path, monkeypatch):
    monkeypatch.setenv("KILLED_MARKER", str(tmp_path / "killed"))
    backend = f"{FAULTS}/backends.py:killed_once"
    result = result_of("check", *save(around_tanh, torch.randn(4, 6)), "--backend", backend)
    assert result["verdict"] == "match"
    assert Path("killed").exists()


def test_no_room_for_files_keeps_the_last_result():
    model = save(around_tanh, torch.randn(4, 6))
    command(*model, *HAS_TANH)
    before = Path("reduced/report.html").read_text()

    def limit_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    said = command("report", "reduced", status=2, preexec_fn=limit_files).stderr
    assert "cannot write" in said
    assert Path("reduced/report.html").read_text() == before


def test_a_run_saved_in_format_1_resumes():
    shutil.copytree(Path(__file__).parent / "saved_runs/format_1", "run")
    result = result_of("run", "--no-explain")
    assert result["status"] == "finished"
    assert result["after"].items() >= {"ops": 1, "elements": 1}.items()
