"""Writes a package of five files and a thousand lines, whose pytest test meets a fault of Dynamo's.

    package_case.py FOLDER
    cd FOLDER && torch-reduce -- python -m pytest -q

The fault is pytorch#117758: a forward hook that is registered after the first call never runs.
"""

import sys
from pathlib import Path

ACTIVATIONS = ("relu", "gelu", "silu", "elu", "softplus", "mish")
BLOCK = '''

class Block{n}(nn.Module):
    """A residual block with {activation}."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(config.width)
        self.up = nn.Linear(config.width, config.width * {factor})
        self.down = nn.Linear(config.width * {factor}, config.width)
        self.scale = config.scale / {factor}

    def forward(self, hidden: torch.Tensor) -> torch.Tensor:
        if hidden.dim() < 2:
            raise ValueError("a batch is needed")
        inner = F.{activation}(self.up(self.norm(hidden)))
        return hidden + self.scale * self.down(inner)

    def extra_repr(self) -> str:
        return f"scale={{self.scale}}"
'''
METRIC = '''

def top_{n}_share(scores: torch.Tensor, limit: int = {n}) -> float:
    """The probability of the {n} likeliest classes."""
    if scores.numel() == 0:
        return 0.0
    count = min(limit, scores.shape[-1])
    best = scores.softmax(-1).topk(count).values
    return best.sum(-1).mean().item()
'''
SETTINGS = """from dataclasses import dataclass

import torch


@dataclass
class Config:
    width: int = 12
    classes: int = 5
    scale: float = 0.5
"""
LAYERS = """import torch
import torch.nn.functional as F
from torch import nn

from . import Config
"""
MODEL = '''from torch import nn

from . import layers


class Classifier(nn.Module):
    def __init__(self, config):
        super().__init__()
        kinds = layers.Block1, layers.Block8, layers.Block21
        self.blocks = nn.Sequential(*(kind(config) for kind in kinds))
        self.head = nn.Linear(config.width, config.classes)

    def forward(self, batch):
        return self.head(self.blocks(batch))


def invert(module):
    """Dynamo's guards miss a hook that comes after the first call (pytorch#117758)."""
    module.register_forward_hook(lambda _module, _args, scores: 1 - scores.square())
'''
FIXTURES = """import pytest
import torch

from tagger import Config
from tagger.model import Classifier


@pytest.fixture(autouse=True)
def without_gradients():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


@pytest.fixture
def config():
    return Config(classes=7)


@pytest.fixture
def model(config):
    return Classifier(config).eval()
"""
TESTS = """import pytest
import torch

import tagger.model
from tagger import top_3_share


def test_shape(model, config):
    assert model(torch.randn(2, config.width)).shape == (2, config.classes)


@pytest.mark.parametrize("rows", [4, 9])
def test_a_late_hook_is_used(model, config, rows):
    fast = torch.compile(model, backend="eager")
    batch = torch.randn(rows, config.width)
    before = top_3_share(fast(batch))
    tagger.model.invert(model.head)
    assert top_3_share(fast(batch)) != before
"""


def write(folder: Path) -> None:
    blocks = [
        BLOCK.format(n=n, activation=ACTIVATIONS[n % len(ACTIVATIONS)], factor=n % 3 + 2)
        for n in range(1, 51)
    ]
    files = {
        "tagger/__init__.py": SETTINGS + "".join(METRIC.format(n=n) for n in range(1, 41)),
        "tagger/layers.py": LAYERS + "".join(blocks),
        "tagger/model.py": MODEL,
        "conftest.py": FIXTURES,
        "tests/test_model.py": TESTS,
    }
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


if __name__ == "__main__":
    write(Path(sys.argv[1]))
