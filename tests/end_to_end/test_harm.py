"""A whole run leaves the user's files, servers and secrets alone. The tests start each server."""

import http.server
import json
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest
import torch
from helpers import COMMAND, FAULTS, command, files_in, refusal, result_of, run_python, save
from hosts_without import without

WRONG_BACKEND = """import os, sys, torch
def wrong(graph, examples):
    for node in graph.graph.nodes:
        if node.target is torch.asinh:
            node.target = torch.sinh
    graph.recompile()
    return graph.forward
def prepare(x):
    x = torch.asinh(x * 2)
    return (x - 1) * 0.5 + x.abs()
fast = torch.compile(prepare, backend=wrong)
"""
# No graph keeps this fault, since the backend reads the program's state.
IN_SOURCE = """import os, sys, torch
class Settings:
    is_armed = False
    def compile(self, graph, examples):
        return (lambda *x: [y + 1 for y in graph(*x)]) if self.is_armed else graph.forward
settings = Settings()
fast = torch.compile(lambda x: x * 2, backend=settings.compile)
"""
WRONG_TANH = f"{FAULTS}/backends.py:wrong_tanh"
QUICK = ["--no-explain", "--jobs", "1"]


def project(text):
    Path("project").mkdir(exist_ok=True)
    Path("project/train.py").write_text(text)
    os.chdir("project")
    return "train.py"


def shared_texts(folder="../out"):
    texts = (Path(folder, name).read_text() for name in ("repro.py", "report.md"))
    return "".join(texts).replace("\\_", "_")


@pytest.fixture
def server():
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.server.requests += 1
            self.send_response(200)
            self.end_headers()

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as mock:
        mock.requests = 0
        mock.call = f"import http.client\nweb = http.client.HTTPConnection{mock.server_address}\n"
        mock.call += "web.request('GET', '/')\nweb.getresponse()\n"
        threading.Thread(target=mock.serve_forever).start()
        yield mock
        mock.shutdown()


def interrupt_at(phase, *arguments):
    words = [COMMAND, *arguments]
    with subprocess.Popen(words, stderr=subprocess.PIPE, stdout=subprocess.DEVNULL) as run:
        assert any(phase.encode() in line for line in run.stderr)
        run.send_signal(signal.SIGINT)
        run.communicate()
    assert run.returncode == 130


def test_a_proof_leaves_the_checkpoint_and_a_resumed_run_the_patch():
    logs = "def wrong(graph, examples):\n    print('compiled', file=open(LOG, 'a'))\n"
    text = WRONG_BACKEND.replace("def wrong(graph, examples):\n", logs)
    text = f"LOG = {str(Path('compiles.log').absolute())!r}\n{text}"
    script = project(text + "fast(torch.ones(4))\ntorch.save(torch.ones(1), 'model.ckpt')\n")
    Path("model.ckpt").write_text("step 1000")
    before = files_in(".")
    result = result_of(script, "-o", "../out")
    assert result["ways_out"][0]["proven_on"] == "command" and result["verified"]
    assert files_in(".") == before
    assert "--unconfined" in command("../out", status=2, preexec_fn=without("ptrace")).stderr
    assert Path("../compiles.log").read_text() == "compiled\n"

    def outputs():
        return {file.name: file.read_bytes() for file in Path("../out").glob("[!.]*")}

    finished = outputs()
    assert "workaround.patch" in finished
    interrupt_at("verifying", "../out")
    assert outputs() == finished
    assert result_of("../out", "--no-explain")["ways_out"] == result["ways_out"]
    assert outputs()["workaround.patch"] == finished["workaround.patch"]


LOCKS = {
    "finally": """try:
    fast(torch.ones(4))
    open('went on', 'w')
finally:
    os.remove('lock')""",
    "handler": """import signal
stops = []
signal.signal(signal.SIGINT, lambda *_: stops.append(1))
while not stops:
    fast(torch.ones(4))
os.remove('lock')""",
    "thread": """import threading, time
threading.Thread(target=fast, args=[torch.ones(4)]).start()
try:
    time.sleep(600)
finally:
    os.remove('lock')""",
}


@pytest.mark.parametrize("habit", LOCKS)
def test_a_program_that_is_ended_early_unwinds(habit):
    script = project(f"{WRONG_BACKEND}open('lock', 'x')\n{LOCKS[habit]}\n")
    command("check", script, status=1)
    assert list(files_in(".")) == [script]


@pytest.mark.parametrize("ending", ["max calls", signal.SIGINT, signal.SIGKILL])
def test_so_does_one_that_is_stopped_for_another_reason(ending):
    script = project(f"""import contextlib, os, time, torch

@torch.compiler.disable
def lose_the_interrupt():  # As a guard of Dynamo's does.
    with contextlib.suppress(KeyboardInterrupt):
        open("lock", "x")
        time.sleep(600)
    time.sleep(1)

fast = torch.compile(torch.sin, backend="eager")
fast(torch.ones(2))
try:
    if {ending == signal.SIGINT}:
        torch.compile(lambda: lose_the_interrupt(), backend="eager")()
    open("lock", "a")
    while {ending == "max calls"}:
        fast(torch.ones(2))
    time.sleep(600)
finally:
    time.sleep(1)
    os.rename("lock", "unwound")
""")
    with subprocess.Popen(
        [COMMAND, "check", script, *["--max-calls=3"] * (ending == "max calls")]
    ) as run:
        while ending != "max calls" and not Path("lock").exists():
            assert run.poll() is None
            time.sleep(0.1)
        if ending != "max calls":
            run.send_signal(ending)
    for _ in range(300 if ending == signal.SIGKILL else 0):
        time.sleep(0 if Path("unwound").exists() else 0.1)
    assert sorted(files_in(".")) == [script, "unwound"]


def test_a_server_gets_no_second_request_unless_that_is_allowed(server):
    script = project(f"{IN_SOURCE}{server.call}fast(torch.ones(2))\nsys.exit('fails anyway')")
    message = refusal("check", script)
    assert f"port {server.server_port}" in message and "--unconfined" in message
    assert server.requests == 1
    assert "fails without any compiler" in refusal("check", script, "--unconfined")
    assert server.requests == 3


@pytest.mark.slow
def test_unconfined_edits_get_the_network_but_not_the_files(server):
    ending = "settings.is_armed = True\nfast(torch.ones(2))\nos.remove('kept')\n"
    script = project(IN_SOURCE + server.call + ending)
    Path("kept").touch()
    assert "--unconfined" in refusal(script, "-o", "../out", *QUICK)
    assert server.requests == 1
    assert result_of(script, "-o", "../out", "--unconfined", *QUICK)["verified"]
    assert server.requests > 2 and Path("kept").exists()


def test_where_nothing_can_be_isolated_nothing_is_run_again():
    script = project(f"{IN_SOURCE}open('runs', 'a').write('x')\nfast(torch.ones(2))\nsys.exit(1)")
    message = command("check", script, status=2, preexec_fn=without("ptrace")).stderr
    assert "ptrace: Operation not permitted" in message and "--unconfined" in message
    assert Path("runs").read_text() == "x"
    command("check", script, "--unconfined", status=2, preexec_fn=without("ptrace"))
    assert Path("runs").read_text() == "xxx"


@pytest.mark.slow
def test_there_a_graph_is_still_reduced_and_source_only_if_that_is_allowed():
    def result_there(*words):
        words = [*words, "--json", "-o", "../out", *QUICK]
        return json.loads(command(*words, preexec_fn=without("ptrace")).stdout)

    script = project(f"{IN_SOURCE}settings.is_armed = True\nfast(torch.ones(2))")
    assert result_there(script, "--unconfined")["verified"]
    assert list(files_in(".")) == [script]
    result = result_there(*save(torch.tanh, torch.ones(2)), "--backend", WRONG_TANH)
    assert result["verified"] is None and "--unconfined" in result["notes"][0]


LOSES_STRINGS = """import argparse, os, torch
parser = argparse.ArgumentParser()
parser.add_argument("--api-key")
given = [parser.parse_args().api_key, os.environ["DATABASE"], open("rows.csv").readline()]
class Settings:
    def compile(self, graph, examples):
        raise ValueError(f"cannot take {given[0]}, {given[1]!r} or {given[2]}")
torch.compile(lambda x: x * len(given), backend=Settings().compile)(torch.ones(2))
"""


def test_no_stage_of_a_run_shares_a_string_that_the_program_was_given(monkeypatch):
    script = project(LOSES_STRINGS)
    Path("rows.csv").write_text("Mary,cancer\n")
    monkeypatch.setenv("DATABASE", "zq81-db")
    words = [COMMAND, script, "-o", "../out", *QUICK, "--", "--api-key=zq82-key"]
    seen = set()
    with subprocess.Popen(words) as run:
        while run.poll() is None:
            if Path("../out/report.md").exists() and Path("../out/repro.py").exists():
                seen.add(shared_texts())
            time.sleep(0.01)
    assert run.returncode == 0 and len(seen) > 2
    assert any("REPRO_ARG_2 from the environment" in text for text in seen)
    for text in seen:
        assert not any(part in text for part in ("zq81", "zq82", "Mary", "cancer")), text


def test_a_string_that_the_fault_needs_is_read_when_the_reproducer_runs(monkeypatch):
    script = project("""import os, torch
class Settings:
    def compile(self, graph, examples):
        if len(os.environ["LONG_NAME"]) > 9:
            raise KeyError(os.environ["LONG_NAME"])
        return graph.forward
torch.compile(lambda x: x + 1, backend=Settings().compile)(torch.tensor([7, 8]))
""")
    monkeypatch.setenv("LONG_NAME", "zq83-and-so-on")
    summary = command(script, "-o", "../out", *QUICK).stdout
    assert "reads LONG_NAME from the environment" in summary
    assert "KeyError" in run_python("../out/repro.py").stderr
    texts = shared_texts()
    assert "zq83" not in texts and "reads LONG_NAME" in texts
    monkeypatch.delenv("LONG_NAME")
    command("report", "../out")
    assert shared_texts() == texts


def test_a_graph_holds_no_such_string_and_the_summary_tells_of_tensor_values(monkeypatch):
    script = project("""import os, torch
TAG = os.environ["TAG"]
def wrong(graph, examples):
    print(TAG)
    return lambda *x: [y + (y == 31337.5) for y in graph(*x)]
def checked(batch):
    torch._assert_async(batch[TAG].sum() > 0, TAG)
    return batch[TAG].abs()
torch.compile(checked, backend=wrong)({TAG: torch.tensor([31337.5, 2.0])})
""")
    monkeypatch.setenv("TAG", "zq84tag")
    run = command(script, "-o", "../out", *QUICK)
    assert json.loads(Path("../out/result.json").read_text())["form"] == "graph"
    assert "values of your own tensors are in" in run.stdout
    for file in [*Path("../out").glob("*.py"), Path("../out/report.md")]:
        assert "zq84" not in file.read_text()


@pytest.mark.parametrize("backend", ["gloo", pytest.param("nccl", marks=pytest.mark.gpu)])
def test_a_source_fault_is_reduced_in_a_script_that_joins_a_group(backend):
    device = "cuda" if backend == "nccl" else "cpu"
    script = project(f"""{IN_SOURCE}torch.distributed.init_process_group({backend!r})
x = torch.ones(2, device={device!r})
torch.distributed.all_reduce(x)
settings.is_armed = True
print(fast(x))
""")
    launcher = [sys.executable, "-m", "torch.distributed.run", "--standalone", script]
    result = result_of("-o", "../out", *QUICK, "--", *launcher)
    assert result["form"] == "source" and result["verified"]
    assert list(files_in(".")) == [script]
