"""How a source candidate runs. Each target is a file or socket that the test has made."""

import signal
import socket
from pathlib import Path

import pytest

from torch_reduce.source.oracle import Oracle, failure_of
from torch_reduce.source.running.job import Setting
from torch_reduce.source.running.limits import End
from torch_reduce.source.running.runner import Run, Runner

COMPILES = "import torch\ntorch.compile(torch.sin, backend='eager')(torch.ones(2))\n"


@pytest.fixture
def check(tmp_path):
    for name in ("user/data", "cache", "worker"):
        Path(name).mkdir(parents=True)
    Path("user/data/kept.txt").write_text("mine")
    folders = (str(tmp_path / name) for name in ("user", "cache", "worker"))
    isolation = {"writable": [], "has_network": False}
    setting = Setting(*folders, "", 0, None, None, 60, 60, 8 << 30, isolation)
    oracle = Oracle(Runner(setting, tmp_path / "worker"))

    def run(text, **limits):
        vars(setting).update(limits)
        return oracle.check(f"import os, shutil\n{text}\n{COMPILES}", checks_itself=False)

    run.spares = oracle.runner.spares
    yield run
    assert [file.name for file in Path("user").iterdir()] == ["data"]
    assert (tmp_path / "user/data/kept.txt").read_text() == "mine"


def test_each_run_finds_the_files_beside_it_as_the_user_left_them(check):
    text = """data = os.path.dirname(__file__) + '/data'
assert open(data + '/kept.txt').read() == 'mine' and 'mine' in open(__file__).read()
shutil.rmtree('data')
assert not os.path.exists(data)"""
    assert check(text).verdict == "match"


def test_a_process_that_was_started_ahead_runs_the_text_in_isolation(check):
    assert check("device = 'cpu'", keeps_spares=True).verdict == "match"
    assert not check.spares, "a program that names no GPU needs no context"
    assert check("device = 'cuda'", keeps_spares=True).verdict == "match"
    ahead = [spare.fork.pid for spare in check.spares.values()]
    text = f"""assert os.getpid() in {ahead} and 'cuda' in open(__file__).read()
shutil.rmtree('data')"""
    assert check(text, keeps_spares=False).verdict == "match"
    assert not check.spares


def test_one_that_needs_the_network_says_so(check):
    with socket.create_server(("127.0.0.1", 0)) as server:
        answer = check(f"import socket\nsocket.create_connection({server.getsockname()})")
        assert answer.verdict == "invalid"
        assert answer.refusals == [f"a connection to 127.0.0.1 port {server.getsockname()[1]}"]


def test_its_time_and_memory_are_limited(check):
    assert "too long" in check("while True:\n  pass", plain_seconds=0.5).message
    hoard = "import time\nkept = b'x' * (3 << 29)\ntime.sleep(30)"
    assert "memory" in check(hoard, plain_seconds=60, memory=1 << 30).message


def test_an_abort_counts_as_the_exception_before_it_only_if_that_ended_the_gpus_context():
    raised = {"event": "raised", "fault": {"kind": "exception", "aspect": "", "message": "assert"}}

    def aborted_after(*events):
        return failure_of(Run(End(signal=signal.SIGABRT), list(events), Path(), "", Path(), []))

    assert aborted_after(raised).death.signal == signal.SIGABRT
    assert aborted_after(raised, {"event": "lost gpu"}).fault.message == "assert"
