import runpy
from pathlib import Path
import torch

here = Path(__file__).parent

def f(x):
    return torch.tanh(x)

x = torch.ones(1)
expected = f(x)
actual = torch.compile(f, backend=runpy.run_path(str(here / "raising.py"))["backend"])(x)
print("expected", expected, "actual", actual, sep="\n")
