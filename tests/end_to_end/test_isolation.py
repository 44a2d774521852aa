"""The isolation of a run. Each target is a file, socket or process that the test has made."""

import json
import os
import socket
import sqlite3
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
import torch
from helpers import COMMAND, files_in, run_python
from hosts_without import without

ISOLATE = COMMAND.with_name("torch-reduce-isolate")
PROGRAMS = Path(__file__).parent / "programs"
HOSTS = [(), ("namespaces",), ("namespaces", "landlock")]


class Isolated:
    def __init__(self, folder, lacking=()):
        self.folder, self.lacking = folder, lacking

    def run(self, *words, cwd=None, **policy):
        (self.folder / "policy.json").write_text(json.dumps(policy))
        words = list(map(str, [ISOLATE, self.folder, *words]))
        options = {"capture_output": True, "text": True, "timeout": 300, "cwd": cwd}
        done = subprocess.run(words, preexec_fn=without(*self.lacking), **options)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def python(self, text, *arguments, **options):
        return self.run(sys.executable, "-c", text, *arguments, **options)

    def refusals(self):
        file = self.folder / "refusals"
        return file.read_text().splitlines() if file.exists() else []


@pytest.fixture
def isolated(tmp_path_factory):
    return Isolated(tmp_path_factory.mktemp("scratch"))


@pytest.fixture(params=HOSTS, ids=lambda lacking: " and ".join(lacking) or "nothing")
def on_host_without(request, isolated):
    isolated.lacking = request.param
    return isolated


WRITES = """
import ctypes, os, pathlib, shutil, sqlite3, subprocess, sys
import numpy, safetensors.torch, torch
for folder in map(pathlib.Path, sys.argv[1:]):
    assert torch.load(folder / "link.pt").sum() == 1000
    torch.save(torch.ones(1), folder / "link.pt")
    assert torch.load(folder / "last.pt").sum() == 1
    safetensors.torch.save_file({"w": torch.ones(2)}, folder / "model.safetensors")
    assert safetensors.torch.load_file(folder / "model.safetensors")["w"].sum() == 2
    with sqlite3.connect(folder / "runs.db") as database:
        database.execute("pragma journal_mode=wal")
        database.execute("insert into loss values(2)")
    assert sqlite3.connect(folder / "runs.db").execute("select sum(x) from loss").fetchone() == (3,)
    numpy.memmap(folder / "tokens.bin", mode="r+")[0] = ord("T")
    assert (folder / "tokens.bin").read_text() == "Tokens"
    (folder / "data").rename(folder / "moved")
    assert os.listdir(folder / "moved") == ["kept.txt"] and not (folder / "data").exists()
    os.link(folder / "moved/kept.txt", folder / "second")
    (folder / "second").write_text("other")
    os.chmod(os.open(folder / "moved/kept.txt", os.O_RDONLY), 0)
    open(f"/proc/self/fd/{os.open(folder / 'moved/kept.txt', os.O_RDONLY)}", "w").close()
    shutil.rmtree(folder / "moved")
    assert ctypes.CDLL(None).unlink(bytes(folder / "last.pt")) == 0
    shell = "echo 1 >> log; cp log copy; mv copy log; chmod +x log; rm tokens.bin; cat log"
    told = subprocess.check_output(["env", "-i", "/bin/sh", "-ec", shell], cwd=folder)
    assert told == b"0\\n1\\n"
    assert {"log", "second"} <= set(os.listdir(folder)) and "tokens.bin" not in os.listdir(folder)
"""


def test_writes_seem_to_succeed_and_change_nothing(on_host_without, tmp_path):
    for folder in (tmp_path / "project", tmp_path / "outside"):
        (folder / "data").mkdir(parents=True)
        torch.save(torch.ones(1000), folder / "last.pt")
        (folder / "link.pt").symlink_to("last.pt")
        texts = {"data/kept.txt": "mine", "log": "0\n", "tokens.bin": "tokens"}
        for name, text in {**texts, "model.safetensors": "old"}.items():
            (folder / name).write_text(text)
        with sqlite3.connect(folder / "runs.db") as database:
            database.executescript("create table loss(x); insert into loss values(1)")
    before = files_in(tmp_path)
    on_host_without.python(WRITES, ".", tmp_path / "outside", cwd="project")
    assert files_in(tmp_path) == before


@pytest.mark.parametrize("seed", range(6))
def test_any_sequence_of_operations_gives_what_it_really_would(isolated, tmp_path, seed):
    def filled(name):
        for path in ("a/a/a", "a/b", "b/c/d", "b/a", "c"):
            (tmp_path / name / "root" / path).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name / "root" / path).write_text(path)
        (tmp_path / name / "root/d").symlink_to(tmp_path / name / "root/a")
        return tmp_path / name / "root"

    words = [PROGRAMS / "file_operations.py", seed]
    real, folder = run_python(*words, cwd=filled("real")), filled("isolated")
    assert real.returncode == 0, real.stderr
    before = files_in(folder)
    assert isolated.run(sys.executable, *words, cwd=folder).split("\n") == real.stdout.split("\n")
    assert files_in(folder) == before


def test_a_large_folder_is_listed_whole_while_it_changes(isolated):
    for number in range(3000):
        Path(f"old-{number:040}").touch()
    text = """import os
for entry in os.scandir():
    if int(entry.name[4:]) > 0: os.remove(entry)
for number in range(2000): open(f"new-{number:040}", "w")
print(len(os.listdir()), len(set(os.listdir())))"""
    assert isolated.python(text) == "2001 2001\n"
    assert len(list(Path().iterdir())) == 3000


def test_what_it_builds_can_be_imported_loaded_and_run(isolated):
    Path("main.c").write_text('#include <stdio.h>\nint main() { fclose(fopen("made", "w")); }')
    shell = "mkdir -p a/b/c/d/e/f; cc -static main.c -o a/static; a/static; test -f made; rm -r a"
    text = """import ctypes, os
os.system("echo 'int seven() { return 7; }' | cc -shared -x c - -o seven.so")
open("generated.py", "w").write("eight = 8")
import generated
print(ctypes.CDLL("./seven.so").seven(), generated.eight)"""
    isolated.run("/bin/sh", "-ec", shell)
    assert isolated.python(text) == "7 8\n"
    assert [file.name for file in Path().iterdir()] == ["main.c"]


def test_a_file_that_is_read_or_renamed_is_not_copied(isolated):
    with Path("data.bin").open("wb") as file:
        file.truncate(10 << 30)
    text = """import mmap, os, sys
os.utime("data.bin")
os.rename("data.bin", "other.bin")
print(mmap.mmap(os.open("other.bin", os.O_RDONLY), 0, prot=mmap.PROT_READ)[-1])
open("other.bin", "w").write("new")
print(sum(os.path.getsize(f"{d}/{f}") for d, _, files in os.walk(sys.argv[1]) for f in files))"""
    last_byte, stored = map(int, isolated.python(text, isolated.folder).split())
    assert last_byte == 0 and stored < 100
    assert Path("data.bin").stat().st_size == 10 << 30


def test_the_folders_of_its_policy_are_real(isolated, tmp_path):
    Path("shared").mkdir()
    Path("kept").write_text("mine")
    Path("shared/link").symlink_to(tmp_path / "kept")
    shell = "ln kept shared/hard || true; for name in new link hard; do echo 1 > shared/$name; done"
    isolated.run("/bin/sh", "-ec", shell, writable=[str(tmp_path / "shared")])
    assert Path("shared/new").read_text() == "1\n" and Path("kept").read_text() == "mine"


REACHES = """import socket, sys
def reach(family, kind, address):
    try:
        with socket.socket(family, kind) as own:
            own.sendto(b"x", address) if kind == socket.SOCK_DGRAM else own.connect(address)
        return "reached"
    except OSError:
        return "refused"
print(reach(socket.AF_INET, socket.SOCK_STREAM, ("127.0.0.1", int(sys.argv[1]))),
      reach(socket.AF_INET, socket.SOCK_DGRAM, ("127.0.0.1", int(sys.argv[2]))),
      reach(socket.AF_UNIX, socket.SOCK_STREAM, sys.argv[3]))
"""


def test_a_server_outside_gets_no_request(on_host_without):
    with (
        tempfile.TemporaryDirectory() as short,
        socket.create_server(("127.0.0.1", 0)) as stream,
        socket.socket(type=socket.SOCK_DGRAM) as datagrams,
        socket.create_server(f"{short}/socket", family=socket.AF_UNIX) as local,
    ):
        datagrams.bind(("127.0.0.1", 0))
        addresses = stream.getsockname()[1], datagrams.getsockname()[1], local.getsockname()
        assert on_host_without.python(REACHES, *addresses).split() == ["refused"] * 3
        assert on_host_without.refusals()[0] == f"a connection to 127.0.0.1 port {addresses[0]}"
        for server, take in ((stream, stream.accept), (local, local.accept)):
            server.setblocking(False)
            with pytest.raises(BlockingIOError):
                take()
        with pytest.raises(BlockingIOError):
            datagrams.recv(1, socket.MSG_DONTWAIT)
        allowed = on_host_without.python(REACHES, *addresses, has_network=True)
        assert allowed.split() == ["reached"] * 3


def test_it_reaches_its_own_servers_also_at_a_port_that_is_taken(isolated):
    text = """import multiprocessing, socket, sys
for family, address in [(socket.AF_INET, ("127.0.0.1", int(sys.argv[1]))),
                        (socket.AF_UNIX, "socket"), (socket.AF_UNIX, b"\\0name")]:
    server, client = socket.create_server(address, family=family), socket.socket(family)
    assert server.getsockname() == address
    client.connect(address)
    client.send(b"x")
    assert server.accept()[0].recv(1) == b"x"
with multiprocessing.Manager() as manager, multiprocessing.Pool(2) as pool:
    print(manager.list([1])[0], pool.map(abs, [-2]))"""
    with socket.create_server(("127.0.0.1", 0)) as real:
        assert isolated.python(text, real.getsockname()[1]) == "1 [2]\n"
    assert not list(Path().iterdir()) and not isolated.refusals()


def test_it_neither_signals_another_process_nor_uses_its_pipe(isolated):
    os.mkfifo("pipe")
    pipe = os.open("pipe", os.O_RDWR | os.O_NONBLOCK)
    os.write(pipe, b"waiting")
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as other:
        shell = f"! kill {other.pid}; sleep 100 & kill $!; echo more > pipe; cat pipe"
        assert isolated.run("/bin/sh", "-ec", shell) == ""
        other.communicate(b"\n")
    assert other.returncode == 0 and os.read(pipe, 100) == b"waiting"
    assert isolated.refusals() == [f"a signal to process {other.pid}"]


ORDINARY = """
import os, torch, torch.distributed, transformers
from torch.utils.tensorboard import SummaryWriter
os.environ.update(MASTER_ADDR="localhost", MASTER_PORT="29500")
torch.distributed.init_process_group("gloo", rank=0, world_size=1)
model = transformers.AutoModel.from_pretrained("cached/model", cache_dir="hub")
with SummaryWriter("runs") as writer:
    for tokens in torch.utils.data.DataLoader(torch.arange(8).view(4, 2), 2, num_workers=2):
        loss = model(tokens).last_hidden_state.sum().detach()
        torch.distributed.all_reduce(loss)
        writer.add_scalar("loss", loss)
print(len(os.listdir("runs")))
"""


def test_an_ordinary_program_runs(isolated, tmp_path, monkeypatch):
    import transformers

    config = transformers.GPT2Config(n_layer=1, n_head=1, n_embd=4, vocab_size=8)
    cached = Path("hub/models--cached--model")
    transformers.GPT2Model(config).save_pretrained(cached / "snapshots" / ("0" * 40))
    (cached / "refs").mkdir()
    (cached / "refs/main").write_text("0" * 40)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    before = files_in(tmp_path)
    assert isolated.python(ORDINARY) == "1\n"
    assert files_in(tmp_path) == before
