"""A Jupyter notebook as the program."""

import json
from pathlib import Path

import pytest
from helpers import FAULTS, command, refusal, result_of, run_python

from torch_reduce.common.notebook import cells_of


def notebook(*sources):
    cells = [{"cell_type": "markdown", "source": ["# Title"]}]
    cells += [{"cell_type": "code", "source": x.splitlines(keepends=True)} for x in sources]
    Path("work").mkdir()
    Path("work/my model.ipynb").write_text(json.dumps({"cells": cells, "nbformat": 4}))
    return Path("work/my model.ipynb")


def test_a_fault_is_placed_by_its_cell_and_line():
    file = notebook(
        "%matplotlib inline\n!touch made\nimport torch\nfrom helper import SIZE",
        "def f(x):\n    y = x * float(open('scale.txt').read())\n    return y.tanh() + 1",
        "%%time\ndisplay(torch.compile(f)(torch.randn(SIZE)))",
    )
    Path("work/helper.py").write_text("SIZE = 5")
    Path("work/scale.txt").write_text("2")
    said = command(file, "--backend", f"{FAULTS}/backends.py:wrong_tanh", "--no-explain").stdout
    assert "work/my model.ipynb:cell 3:3" in said and "return y.tanh() + 1" in said
    assert not Path("work/made").exists()


@pytest.mark.slow
def test_a_fault_of_dynamos_is_reduced_as_source_and_gets_a_workaround():
    file = notebook(
        "%env MODE=fast\nimport torch\nlayer = torch.nn.Sequential(torch.nn.Identity())",
        "fast = torch.compile(lambda x: layer(x) + 1, backend='eager')\n%time fast(torch.ones(2))",
        "layer[0].register_forward_hook(lambda module, inputs, output: output * 2)",
        "display(fast(torch.ones(2)))",
    )
    before = file.read_bytes()
    result = result_of(file)
    assert (result["form"], result["verified"]) == ("source", True)
    assert result["location"]["file"].endswith("model.ipynb:cell 5")
    assert result["ways_out"][0]["proven_on"] == "command"
    assert run_python("reduced/repro.py").returncode == 1
    assert file.read_bytes() == before


def test_only_lines_that_are_not_python_are_magics():
    text = 'text = """\n%time x\n!y"""\nif text:\n    %timeit -n 3 z = (7\n% 4)\nlen?\n%env A=b c'
    (cell,) = cells_of(notebook(text))
    assert cell.text.splitlines() == [
        *text.splitlines()[:4],
        *("    z = (7", "% 4)", "pass", "import os; os.environ['A'] = 'b c'"),
    ]


def test_what_cannot_be_run_is_named_before_anything_runs():
    file = notebook("open('made', 'w')", "x = 1\n%run other.py")
    assert "cell 3:2 is not plain Python: %run other.py" in refusal("check", file)
    assert not Path("work/made").exists()
    file.write_text("{")
    assert "is not a notebook" in refusal("check", file)
