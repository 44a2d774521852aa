"""Compiled code is compared wherever it runs, and what the user can see differ is a fault."""

import sqlite3
import sys
from pathlib import Path

import pytest
from helpers import ROOT, command, refusal, result_of

VERDICTS = ROOT / "benchmarks/corpus/verdicts"
BACKENDS = """import os, subprocess, sys, torch
def replacing(function):
    def backend(graph, _examples):
        for node in graph.graph.nodes:
            if node.target is torch.asinh:
                node.target = function
        graph.recompile()
        return graph.forward
    return backend
def steeper(x):
    y = torch.asinh(x)
    return y.detach() + 3 * (y - y.detach())
def straight(x):
    return torch.asinh(x).detach() + (x - x.detach()) * (1 + x.detach() ** 2).rsqrt()
def f(x):
    return torch.asinh(x)
x = torch.linspace(1, 2, 5, requires_grad=True)
"""


@pytest.fixture(autouse=True)
def with_cache(cache):
    pass


def script(text):
    Path("script.py").write_text(BACKENDS + text + "\n")
    return "script.py"


def kind_of(*words):
    return result_of("check", *words, status=1)["symptom"]["kind"]


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("child_own_pythonpath", "value"),
        ("left_out", "value"),
        ("own_random_stream", "value"),
        ("second_backward", "gradient"),
        ("selective_checkpoint", "value"),
        ("caught_double_backward", "exception"),
    ],
)
def test_a_fault_is_found_wherever_its_code_runs(name, kind):
    assert kind_of(VERDICTS / f"{name}.py") == kind


def test_a_double_backward_is_compared():
    text = """y = torch.compile(f, backend=replacing(straight))(x)
(slope,) = torch.autograd.grad(y.sum(), x, create_graph=True)
(slope.sum() + y.sum()).backward()"""
    assert kind_of(script(text)) == "gradient"


COMPILED_AUTOGRAD = """y = torch.compile(f, backend={forward})(x)
with torch._dynamo.compiled_autograd._enable(torch.compile(backend={backward})):
    y.sum().backward()
print(x.grad)"""


def test_compiled_autograd_is_compared_and_so_is_the_forward_that_it_follows():
    wrong = "lambda graph, _: lambda *args: [2 * y for y in graph(*args)]"
    assert kind_of(script(COMPILED_AUTOGRAD.format(forward="'aot_eager'", backward=wrong)))
    text = COMPILED_AUTOGRAD.format(forward="replacing(steeper)", backward="'aot_eager'")
    assert kind_of(script(text)) == "gradient"
    text = COMPILED_AUTOGRAD.format(forward="'aot_eager'", backward="'aot_eager'")
    assert result_of("check", script(text))["compared"]["graphs"] == 2


def test_a_function_compiled_ahead_of_time_is_compared_unless_its_graph_is_unknown(monkeypatch):
    for name in ("FX_GRAPH", "AUTOGRAD"):  # It is saved from these.
        monkeypatch.delenv(f"TORCHINDUCTOR_{name}_CACHE")
    text = """import torch._inductor.config as config
def wrong(graph):
    for node in graph.find_nodes(op="call_function", target=torch.ops.aten.asinh.default):
        node.target = torch.ops.aten.sinh.default
config.post_grad_custom_pre_pass = wrong if "wrong" in sys.argv else None
fast = torch.compile(f, fullgraph=True).aot_compile(((x.detach(),), {}))
if "loaded" in sys.argv:
    fast.save_compiled_function("f.bin")
    fast = torch.compiler.load_compiled_function(open("f.bin", "rb"))
print(fast(x.detach()))"""
    assert kind_of(script(text), "--", "wrong") == "value"
    assert "without the graph" in refusal("check", "script.py", "--", "loaded")


def test_a_child_is_watched_whatever_its_environment_or_else_named():
    text = "torch.compile(f, backend=replacing(torch.sinh))(x)"
    assert kind_of("--", "env", "-i", "PYTHONPATH=.", sys.executable, script(text)) == "value"
    in_shell = f"export PYTHONPATH=.; bash -c '{sys.executable} script.py; true'; true"
    assert kind_of("--", "bash", "-c", in_shell) == "value"
    assert "cannot be watched" in refusal("check", "--", sys.executable, "-I", "script.py")


def test_nothing_but_a_graph_runs_twice_and_a_function_without_one_is_compared():
    text = """import sqlite3
database = sqlite3.connect("runs.db")
database.execute("create table if not exists steps(number)")
numbers = (n for n in range(9))
@torch.compile(backend="aot_eager")
def step(x):
    database.execute("insert into steps values(?)", (next(numbers),))
    return x.sin()
step(x), step(x)
database.commit()
print(torch.compile(lambda n: n + 1, backend="eager")(1))"""
    assert result_of("check", script(text))["compared"]["calls"] == 3
    assert sqlite3.connect("runs.db").execute("select * from steps").fetchall() == [(0,), (1,)]


def test_times_and_other_measurements_are_no_fault():
    text = """import datetime, logging, time, uuid
start, today = time.time(), datetime.datetime.now()
print(torch.compile(f, backend="aot_eager")(x))
print(f"{time.time() - start:.0f} s", (datetime.datetime.now() - today).seconds, uuid.uuid4())
print(time.time.__name__, "graphs", torch._dynamo.utils.counters["stats"]["unique_graphs"])
logging.warning(f"{time.time() - start:.1f} s")"""
    assert result_of("check", script(text))["verdict"] == "match"


def test_a_rerun_that_fails_beside_another_is_made_again_alone():
    text = """import fcntl
lock = open(__file__)
fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
print(torch.compile(f, backend="eager")(x))"""
    assert result_of("check", "--jobs", 4, script(text))["verdict"] == "match"


def test_reruns_side_by_side_find_a_fault_too():
    assert kind_of("--jobs", 4, VERDICTS / "library_global.py") == "value"


def test_a_program_that_its_reruns_cannot_follow_is_not_cleared():
    text = """if not os.path.exists("done"):
    torch.compile(f, backend="eager")(x)
os.system("touch done")"""
    assert "do not make that call" in refusal("check", script(text))


def test_a_program_that_wants_a_new_folder_is_cleared():
    text = """os.makedirs("runs/first")
torch.save(torch.compile(f, backend="eager")(x), "runs/first/y.pt")"""
    command("check", script(text))
    assert Path("runs/first/y.pt").exists()


@pytest.mark.slow
def test_an_output_that_is_one_object_for_all_calls():
    text = """def backend(graph, _):
    kept = torch.empty(5)
    return lambda *args: [kept.copy_(graph(*args)[0])]
fast, results = torch.compile(f, backend=backend), []
for n in range(int(sys.argv[1])):
    results.append(fast(x.detach() + n))
print(results)"""
    assert "writes over" in result_of("check", script(text), "--", 6, status=1)["message"]
    assert kind_of("script.py", "--", 3)


@pytest.mark.slow
def test_a_workaround_is_proven_only_if_every_place_is_right(cache):
    text = """numbers = (torch.full((3,), 4.0) for _ in range(3))
fetch = torch.compiler.disable(lambda: next(numbers))
def first(x):
    return torch.asinh(x * 2) + 1
def second(x):
    batch = fetch()
    return torch.asinh(x * batch) + 1
wrong = replacing(torch.sinh)
torch.compile(first, backend=wrong)(torch.ones(3))
print(torch.compile(second, backend=wrong)(torch.ones(3)))"""
    result_of(script(text), "--jobs", 1, "--cache", cache)
    command("-p1", "-i", "reduced/workaround.patch", program="patch")
    assert command("script.py", program=sys.executable).stdout.startswith("tensor([3.0947")


@pytest.mark.parametrize("backward", ["y.sum().backward()", "pass"])
def test_a_late_fault_in_training_is_found_whether_or_not_its_backward_comes(backward):
    text = f"""def backend(graph, _):
    runs = iter(range(1, 99))
    return lambda *args: [graph(*args)[0] + (next(runs) == 40)]
fast = torch.compile(f, backend=backend)
for _ in range(39):
    fast(x).sum().backward()
y = fast(x)
{backward}"""
    result = result_of("check", script(text), status=1)
    assert (result["symptom"]["kind"], result["location"]["call"]) == ("value", 40)
    assert not result["location"]["in_backward"]


def test_drift_that_follows_from_rounding_is_no_fault():
    text = """def scale():
    return 3.9
torch.compiler.substitute_in_graph(scale)(lambda: 3.9000003)
step = torch.compile(lambda y: scale() * y * (1 - y), backend="eager")
y = x.detach() / 3
for _ in range(200):
    y = step(y)
print(y, (y > 0.5).sum().item())"""
    assert "differ among themselves" in result_of("check", script(text))["notes"][0]


def test_output_that_differs_is_not_cleared_if_the_repeat_fails():
    text = """import time
start = time.time()
torch.compile(f, backend="eager")(x)
assert time.time() - start < 60
print(os.getpid())"""
    assert "uncompiled rerun fails" in refusal("check", script(text))


@pytest.mark.slow
def test_outputs_that_share_memory_are_a_fault_once_the_program_writes_to_one():
    text = """def backend(graph, _):
    return lambda *args: [graph(*args)[0]] * 2
first, second = torch.compile(lambda x: (x * 0, x * 0), backend=backend)(x.detach())
first += 1
print(second)"""
    assert kind_of(script(text)) == "state"


@pytest.mark.parametrize(
    ("ending", "said"),
    [("y = fast(x)\nos._exit(0)", "ended before"), ("y.sum().backward()", "second backward")],
)
def test_what_slips_past_the_graph_check_is_not_cleared(ending, said):
    text = """fast = torch.compile(lambda x: x + 1, backend=lambda graph, _: graph)
for _ in range(40):
    y = fast(x)
    y.sum().backward()
"""
    assert said in refusal("check", script(text + ending))
