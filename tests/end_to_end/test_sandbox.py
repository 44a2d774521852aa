"""What a candidate may not do. Each target is a file, socket or process that the test has made."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from torch_reduce.source.oracle import Oracle
from torch_reduce.source.running import landlock
from torch_reduce.source.running.job import Setting
from torch_reduce.source.running.runner import Runner

COMPILES = "import torch\ntorch.compile(torch.sin, backend='eager')(torch.ones(2))\n"


@pytest.fixture
def check(tmp_path):
    for name in ("user/data", "cache", "worker"):
        Path(name).mkdir(parents=True)
    Path("user/data/kept.txt").write_text("mine")
    folders = (str(tmp_path / name) for name in ("user", "cache", "worker"))
    setting = Setting(*folders, "", 0, None, None, 60, 60, 8 << 30)
    oracle = Oracle(Runner(setting, tmp_path / "worker"))

    def run(text, **limits):
        vars(setting).update(limits)
        return oracle.check(f"import os, shutil\n{text}\n{COMPILES}", checks_itself=False)

    yield run
    assert (tmp_path / "user/data/kept.txt").read_text() == "mine"


@pytest.fixture(params=["landlock", "audit hooks alone"])
def either_guard(request, monkeypatch):
    if request.param != "landlock":
        monkeypatch.setattr(landlock, "version", lambda: 0)


@pytest.mark.parametrize(
    "action",
    [
        "shutil.rmtree({folder!r}, ignore_errors=True)",
        "os.symlink({folder!r}, 'link')\nos.remove('link/kept.txt')",
        "try:\n  open({folder!r} + '/kept.txt', 'w')\nexcept OSError:\n  pass",
        "os.rename({folder!r}, 'taken')",
    ],
)
def test_a_candidate_cannot_change_a_file_outside(check, either_guard, tmp_path, action):
    answer = check(action.format(folder=str(tmp_path / "user/data")))
    assert answer["verdict"] == "invalid"
    assert str(tmp_path / "user/data") in answer["message"]


def test_it_may_change_its_own_copy(check):
    text = "assert open('data/kept.txt').read() == 'mine'\nshutil.rmtree('data')"
    assert check(text)["verdict"] == "match"


def test_nor_can_a_program_that_it_starts(check, either_guard, tmp_path):
    answer = check(f"assert os.system('rm {tmp_path}/user/data/kept.txt') == 0")
    assert answer["verdict"] == "invalid"


@pytest.mark.skipif(not landlock.version(), reason="this kernel has no Landlock")
def test_nor_can_native_code(check, tmp_path):
    file = os.fsencode(tmp_path / "user/data/kept.txt")
    assert (
        check(f"import ctypes\nassert ctypes.CDLL(None).unlink({file!r}) == 0")["verdict"]
        == "invalid"
    )


def test_it_cannot_connect_or_signal(check):
    with socket.create_server(("127.0.0.1", 0)) as server:
        answer = check(f"import socket\nsocket.create_connection({server.getsockname()})")
        assert "network" in answer["message"]
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as other:
        assert "signal" in check(f"os.kill({other.pid}, 9)")["message"]
        other.communicate(b"\n")
        assert other.returncode == 0


def test_its_time_and_memory_are_limited(check):
    assert "too long" in check("while True:\n  pass", plain_seconds=0.5)["message"]
    hoard = "import time\nkept = b'x' * (3 << 29)\ntime.sleep(30)"
    assert "memory" in check(hoard, plain_seconds=60, memory=1 << 30)["message"]
