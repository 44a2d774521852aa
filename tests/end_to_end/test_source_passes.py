"""The passes over Python source, as text before and after. Nothing here compiles."""

import ast
import random
import textwrap

import pytest
from helpers import ROOT

from torch_reduce.source.compiling import OBSERVE
from torch_reduce.source.editing import PassContext
from torch_reduce.source.gathering.merging import Merger
from torch_reduce.source.layout import lay_out
from torch_reduce.source.messages import Source
from torch_reduce.source.passes import PASSES
from torch_reduce.source.recording import Recording, Seen
from torch_reduce.source.reproducers.choices import self_checking
from torch_reduce.source.reproducers.common import Facts
from torch_reduce.source.scopes import Scopes
from torch_reduce.source.syntax import text_of, walk
from torch_reduce.source.variations import modes

PROGRAMS = sorted((ROOT / "benchmarks/corpus").glob("[pr]*/*_*_*.py"))


def tidy(text):
    return lay_out(ast.parse(textwrap.dedent(text)))


def candidates(name, text, values=None, idle=(), **more):
    """`values` and `idle` name nodes by their text, in place of a recorded run."""
    text = tidy(text)
    nodes = [text_of(node) for node in walk(ast.parse(text))]
    seen = {i: [Seen(*values[node])] for i, node in enumerate(nodes) if node in (values or {})}
    ran = {i for i, node in enumerate(nodes) if node not in idle}
    program = PassContext(text, lambda: Recording(ran, seen), **more)
    return [program.apply(edit) for edit in PASSES[name](program)]


MODULE = """
    import torch
    class Net(torch.nn.Module):
        def __init__(self, n):
            super().__init__()
            self.layer = torch.nn.Linear(n, n)
        def forward(self, x):
            return self.layer(x)
    net = Net(3).eval()
    run(net, net.layer)
"""


@pytest.mark.parametrize(
    ("name", "before", "after"),
    [
        ("backend", "torch.compile(f, mode='x')", "torch.compile(f, backend='eager')"),
        (
            "device",
            "torch.compile(f, backend='aot_eager')(x.cuda(), y.to('cuda:1'))",
            "torch.compile(f, backend='aot_eager')(x.cpu(), y.to('cpu'))",
        ),
        ("remarks", "f = torch.compile(g)\nprint(f'{f(1).sum()}')", "f = torch.compile(g)\nf(1)"),
        ("statements", "import a\nb = a.make()\nb.start()\nrun()", "run()"),
        ("ranks", "import os\nos.environ['RANK'] = str(os.fork())\nrun()", "run()"),
        ("blocks", "with a:\n  b()", "b()"),
        (
            "blocks",
            "try:\n  a()\nexcept E:\n  b()\nexcept F:\n  c()",
            "try:\n  a()\nexcept F:\n  c()",
        ),
        ("loops", "for x in (a, b):\n  run(x)", "x = b\nrun(x)"),
        ("loops", "for _ in range(9):\n  run()", "for _ in range(2):\n  run()"),
        ("expressions", "run(outer(x).sin())", "run(outer(x))"),
        ("arguments", "run(a, b=1)", "run(a)"),
        ("arguments", "@mark\ndef f():\n  pass\nf()", "def f():\n  pass\nf()"),
        (
            "parameters",
            "def f(a, b):\n  return b\ng = torch.compile(f)\ng(x, y)",
            "def f(b):\n  return b\ng = torch.compile(f)\ng(y)",
        ),
        ("functions", "def f(a, b=2):\n  return a * b\nrun(f(x + 1))", "run((x + 1) * 2)"),
        (
            "functions",
            "y = 1\ndef f(a):\n  y = a()\n  return y\nrun(f(g), y)",
            "y = 1\ny2 = g()\nrun(y2, y)",
        ),
        (
            "classes",
            MODULE,
            "import torch\nlayer = torch.nn.Linear(3, 3)\n"
            "def net(x):\n  return layer(x)\nrun(net, layer)",
        ),
        ("sizes", "run(Linear(8, 3), ones(8).sum(dim=8))", "run(Linear(2, 3), ones(2).sum(dim=8))"),
        ("variables", "y = x.sin()\nrun(y)", "run(x.sin())"),
    ],
)
def test_a_pass_offers_its_edit(name, before, after):
    assert tidy(after) in candidates(name, before)


def test_a_program_is_smaller_on_the_cpu_but_inductors_stays_on_its_gpu():
    assert Source.of("run(x.cpu())").size < Source.of("run(x.cuda())").size
    assert candidates("device", "torch.compile(f)(x.cuda())") == []


def test_two_blocks_of_one_kind_are_told_apart():
    text = "with autocast('cpu'):\n with autocast('cpu', enabled=False):\n  with no_grad():\n   f()"
    subjects = [each.subject for each in modes(PassContext(text))]
    assert subjects == ["autocast('cpu')", "autocast('cpu', enabled=False)", "no_grad"]


def test_coverage_drops_what_did_not_run_and_what_follows_the_fault():
    text = "if a:\n  b()\nelse:\n  c()\nfault()\nlater()"
    first = candidates("coverage", text, idle=["b()"], fault_lines=[5])[0]
    assert first == tidy("c()\nfault()")


def test_a_layer_that_only_changes_a_shape_gives_way_to_its_result():
    text = "import torch\ndef f(x):\n  return widen(x).erf()\nf(torch.ones(3))"
    given = ("tensor", "torch.randn(3)", 1)
    values = {"x": given, "torch.ones(3)": given, "widen(x)": ("tensor", "torch.randn(8)", 2)}
    after = "import torch\ndef f(x):\n  return x.erf()\nf(torch.randn(8))"
    assert tidy(after) in candidates("inputs", text, values)


def test_compiled_code_is_given_no_random_call():
    text = "import torch\ndef f():\n  return make(1).erf()\nf()"
    after = "import torch\nt = torch.randn(8)\ndef f():\n  return t.erf()\nf()"
    assert candidates("values", text, {"make(1)": ("tensor", "torch.randn(8)")}) == [tidy(after)]


def test_the_programs_own_backend_is_never_edited():
    backend = tidy("def wrong(graph, _):\n  if graph.a:\n    graph.b(1, 2)\n  return graph")
    text = backend + "torch.compile(f, backend=wrong, dynamic=True)(x)"
    found = [each for name in PASSES for each in candidates(name, text) if each]
    kept = [each for each in found if "compile" in each]
    assert kept
    assert all(backend in each and "backend=wrong" in each for each in kept)


@pytest.mark.parametrize("seed", range(8))
def test_every_candidate_parses_and_a_search_of_smaller_ones_ends(seed):
    rng = random.Random(seed)
    for file in rng.sample(PROGRAMS, 2):
        best = Source.of(lay_out(ast.parse(file.read_text())))
        first_size = best.size
        for _ in range(40):
            program = PassContext(best.text)
            edits = [edit for each in PASSES.values() for edit in each(program)]
            known = {variable.name for variable in program.scopes.undefined()}
            for text in filter(None, map(program.apply, rng.sample(edits, min(3, len(edits))))):
                compile(text, file.name, "exec")
                assert {v.name for v in Scopes(ast.parse(text)).undefined()} <= known
                assert lay_out(ast.parse(text)) == text
                candidate = Source.of(text)
                best = min(best, candidate, key=lambda each: each.size)
        assert best.size < first_size


@pytest.mark.parametrize("aspect", ["shape", "dtype"])
def test_a_wrong_shape_or_dtype_is_asserted_alone(aspect):
    text = f"import torch\n{OBSERVE}(torch.compile(torch.empty)(2))\n"
    marked = {"is_exact": False, "tolerance": 1e-3, "has_nan": False}
    first = next(self_checking(text, Facts("metadata", aspect, "", False, 0, 1, [], marked)))
    assert "expected, actual = torch.empty(2), torch.compile(torch.empty)(2)" in first
    assert first.endswith(f"assert actual.{aspect} == expected.{aspect}\n")


def test_long_lines_are_wrapped_and_keep_their_meaning():
    text = f"result = call({', '.join(f'argument_{n}' for n in range(20))}, 'it\\'s, (', \"a\")"
    laid_out = tidy(text)
    assert max(map(len, laid_out.splitlines())) <= 100
    assert ast.dump(ast.parse(laid_out)) == ast.dump(ast.parse(text))


def test_files_as_people_save_them_merge_into_one(tmp_path, monkeypatch, capsys):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "shop").mkdir()
    files = {
        "shop/__init__.py": b"\xef\xbb\xbffrom .names import *\r\n",
        "shop/names.py": b"# coding: latin-1\nname = '\xe9'\ndef get():\n\treturn name\n",
        "shop/other.py": b"from . import names\nname = names.name * 2\n"
        b"if __name__ == '__main__':\n  1 / 0\n",
        "main.py": b"import shop.other\nfrom shop import get as fetch\nname = 'm'\n"
        b"print(name, fetch(), shop.other.name)\n",
    }
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    text = lay_out(Merger().of_script(tmp_path / "main.py", 1))
    assert "import" not in text
    exec(text, {"__name__": "__main__"})
    assert capsys.readouterr().out == "m é éé\n"
