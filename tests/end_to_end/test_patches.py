"""How a candidate edits a file, and how a command runs with the result. Nothing here compiles."""

import ast
import json
import os
import subprocess
from pathlib import Path

import pytest
from helpers import run_python

import torch_reduce
from torch_reduce.workarounds import edits, options, settings, tracing, uncompiled
from torch_reduce.workarounds.files import File, unified_diff
from torch_reduce.workarounds.profile import Op, Profile
from torch_reduce.workarounds.programs import Program, op_name

MODEL = """\
import os
os.environ["TORCH_LOGS"] = ""
from torch import nn
import torch.nn.functional as F


def forward(x):
    größe = F.relu(x).tanh() + 1  # naïve
    return größe.tanh() @ x
"""


def program_of(content, name="model.py", compiled_at=()):
    """As if Dynamo had read each function of the file."""
    file = File(
        str(Path(name).absolute()), content if isinstance(content, bytes) else content.encode()
    )
    Path(name).write_bytes(file.content)
    functions = [node for node in ast.walk(file.tree) if isinstance(node, ast.FunctionDef)]
    lines = [min(each.lineno for each in (f, *f.decorator_list)) for f in functions]
    events = [{"event": "traced", "file": file.path, "line": line} for line in lines]
    for line in compiled_at:
        events.append({"event": "compile call", "file": file.path, "line": line, "function": ""})
    Path("events").write_text("".join(json.dumps(event) + "\n" for event in events))
    return Program(Profile(Path("events")), [file])


def spot_of(program, name):
    return next(spot for spot in program.spots if op_name(spot.node) == name)


def applied(change, program):
    patch = unified_diff(change.edited(program, "Why."), Path.cwd())
    subprocess.run(["patch", "-p1"], input=patch, check=True, capture_output=True)
    return Path(program.main.path).read_bytes()


SAVED_AS = {
    "clean": str.encode,
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "BOM": lambda text: text.encode("utf-8-sig"),
    "tabs": lambda text: text.replace("    ", "\t").encode(),
    "no final newline": lambda text: text.rstrip().encode(),
    "Latin-1": lambda text: ("# coding: latin-1\n" + text).encode("latin-1"),
}


@pytest.mark.parametrize("saved", SAVED_AS.values(), ids=SAVED_AS)
def test_a_patch_keeps_a_file_as_it_was_saved(saved):
    program = program_of(saved(MODEL), "my model.py")
    everywhere = list(uncompiled.op_outside(spot_of(program, "tanh"), program))[-1]
    assert applied(everywhere, program) == saved("""\
import os
os.environ["TORCH_LOGS"] = ""
from torch import nn
import torch.nn.functional as F

import torch


@torch.compiler.disable
def uncompiled(function, /, *args, **kwargs):
    return function(*args, **kwargs)


def forward(x):
    # Why.
    größe = uncompiled(F.relu(x).tanh) + 1  # naïve
    return uncompiled(größe.tanh) @ x
""")


def test_the_line_that_the_op_came_from_is_edited_first():
    program = program_of(MODEL)
    program.suspects = [Op("tanh", program.main.path, 9)]
    first, second = uncompiled.op_outside(spot_of(program, "tanh"), program)
    assert (first.spot.node.lineno, len(first.splices), len(second.splices)) == (9, 1, 2)


def test_edits_of_an_op():
    program = program_of("import torch\ndef f(x, y):\n    return torch.softmax(x, dim=0).add_(y)\n")
    graph = {"event": "graph", "dtypes": ["torch.float16"], "is_contiguous": False}
    program.profile.events.append(graph)
    candidates = edits.edit_candidates(
        spot_of(program, "softmax"), program.profile, only_of_graph=True
    )
    assert [next(candidate.changes(program)).shown for candidate in candidates] == [
        "x.log_softmax(dim=0).exp()",
        "torch.softmax(x.contiguous(), dim=0)",
        "torch.softmax(x.clone(), dim=0)",
        "torch.softmax(x.float(), dim=0).to(x.dtype)",
    ]
    # A copy would take the write.
    for candidate in edits.edit_candidates(
        spot_of(program, "add"), program.profile, only_of_graph=False
    ):
        assert not list(candidate.changes(program))


def test_an_option_goes_into_a_bare_decorator_and_a_break_drops_fullgraph():
    program = program_of("import torch\n@torch.compile\ndef f(x):\n    pass\n", compiled_at=[2])
    assert b"\n@torch.compile(dynamic=False)\n" in applied(*options.static_shapes(program), program)
    text = "import torch\ndef f(x):\n    x += 1\n    return x\ntorch.compile(f, fullgraph=True)\n"
    program = program_of(text, compiled_at=[5])
    edited = applied(*uncompiled.break_after(spot_of(program, "add"), program), program)
    assert edited.endswith(
        b"    # Why.\n    torch._dynamo.graph_break()\n    return x\ntorch.compile(f)\n"
    )


def test_a_setting_replaces_the_programs_own():
    program = program_of("import torch\ntorch._inductor.config.shape_padding = True\n")
    (change,) = settings.assigning({"_inductor.shape_padding": False}, program)
    assert applied(change, program).endswith(
        b"# Why.\ntorch._inductor.config.shape_padding = False\n"
    )


def test_no_reset_comes_with_every_step():
    program = program_of(
        "for step in steps:\n    net.head = 1\n    if step:\n        net.head = 2\n"
    )
    assert [spot.node.lineno for spot in tracing.changes_in(program)] == [4]


PRINTS = """\
import inspect, multiprocessing, sys
import part

def test_it():
    print("says", {word!r}, part.word(), inspect.getsource(part.word).count("new"), __file__)

if __name__ == "__main__":
    test_it()
    child = multiprocessing.get_context("spawn").Process(target=test_it)
    child.start()
    child.join()
    sys.exit(int(sys.argv[1]))
"""


@pytest.mark.parametrize(
    ("words", "processes", "status"),
    [
        (["test_it.py", 7], 2, 7),
        (["-m", "test_it", 7], 2, 7),
        (["-m", "pytest", "-s", "test_it.py"], 1, 0),
    ],
)
def test_a_command_runs_the_patched_files_and_leaves_the_real_ones(words, processes, status):
    watch = Path("watch").absolute()
    watch.mkdir()
    for folder, word, above in ((Path(), "old", ""), (watch, "new", "\n\n")):
        (folder / "test_it.py").write_text(PRINTS.format(word=word))
        (folder / "part.py").write_text(f"{above}def word():\n    return {word!r}\n")
    served = {str(Path(name).absolute()): str(watch / name) for name in ("test_it.py", "part.py")}
    (watch / "request.json").write_text(json.dumps({"served": served}))
    (watch / "watching").touch()
    os.mkfifo(watch / "lifeline")
    startup = Path(torch_reduce.__file__).parent / "watch/startup"
    plain = {**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    watched = {**plain, "TORCH_REDUCE_WATCH": str(watch), "PYTHONPATH": str(startup)}
    with (watch / "lifeline").open("r+b", buffering=0):
        for word, env in (("old", plain), ("new", watched), ("old", plain)):
            run = run_python(*words, env=env, start_new_session=True)
            line = f"says {word} {word} {int(word == 'new')} {Path('test_it.py').absolute()}"
            assert (run.stdout.count(line), run.returncode) == (processes, status), run.stderr
