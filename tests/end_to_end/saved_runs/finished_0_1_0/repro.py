import runpy
from pathlib import Path
import torch

here = Path(__file__).parent

def f(x):
    return torch.sin(x)

def make_inputs():
    x = torch.ones(5)
    return [x]

def run(function):
    inputs = make_inputs()
    outputs = function(*inputs)
    return outputs

expected = run(f)
actual = run(runpy.run_path(str(here / "wrong.py"))["compile_function"](f, make_inputs()))
print("expected", expected, "actual", actual, sep="\n")
torch.testing.assert_close(actual, expected)
