"""Scripted modules as sources, and the reduced program in both formats."""

import enum
import sys
from pathlib import Path
from typing import NamedTuple, Optional

import pytest
import torch
from helpers import around_tanh, refusal, result_of, save
from torch import Tensor, nn

import torch_reduce
from torch_reduce.common.errors import Unusable
from torch_reduce.torchscript import capturing, walking


class Pair(NamedTuple):
    first: Tensor
    scale: float


class Mode(enum.Enum):
    PLAIN = 1
    SQUASHED = 2


class Containers(nn.Module):
    def forward(self, x):
        parts = [x]
        same = parts
        same.append(x.tanh())
        named = {"last": Pair(parts[-1], 2.0)}
        return named["last"].first * named["last"].scale


class Members(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList([nn.Linear(3, 3), nn.Tanh()])
        self.mode = Mode.SQUASHED
        self.factors = [2, 3]

    def forward(self, x, bias: Optional[Tensor] = None):
        for layer in self.layers:
            x = layer(x) if self.mode == Mode.SQUASHED else x
        return x * self.factors[1] if bias is None else x + bias


class Contexts(nn.Module):
    def forward(self, x):
        with torch.no_grad():
            y = x.tanh()
        while y.size(0) < 8:
            y = torch.cat([y, x])
        return y


@pytest.mark.parametrize("module", [Containers, Members, Contexts])
def test_a_scripted_module_keeps_its_tanh(module):
    def has_tanh(candidate, _args):
        return "tanh" in candidate.code

    scripted = torch.jit._script.script(module())
    result = torch_reduce.reduce(scripted, [torch.randn(2, 3)], predicate=has_tanh)
    assert result.after == torch_reduce.Size(ops=1, elements=1)


class Endless(nn.Module):
    def forward(self, x):
        while x.dim() > 0:
            x = x.contiguous()
        return x


def test_an_endless_loop(monkeypatch):
    monkeypatch.setattr(walking, "MOST_STEPS", 100)
    torch.jit._script.script(Endless()).save("model.pt")
    torch.save(torch.ones(2), "inputs.pt")
    source = {"model": "model.pt", "inputs": "inputs.pt", "device": "cpu", "seed": 0}
    source |= dict.fromkeys(["restore_numbers", "keep_size_expressions", "exposes_what_is_read"])
    with pytest.raises(Unusable, match="more than 100 TorchScript steps"):
        capturing.capture_module({"source": source, "store": "."})


def test_a_predicate_takes_exported_programs_and_the_result_is_one():
    def has_tanh(candidate, args):
        assert candidate.module()(*args) is not None
        return "tanh" in str(candidate.graph)

    options = {"predicate": has_tanh, "candidate_format": "pt2"}
    assert torch_reduce.reduce(around_tanh, [torch.randn(4, 6)], **options).after.ops == 1
    [x] = torch.load("reduced/inputs.pt")
    assert torch.equal(torch.export.load("reduced/model.pt2").module()(x), x.tanh())
    assert torch.equal(torch.jit._serialization.load("reduced/model.pt")(x), x.tanh())


def test_a_test_finds_both_formats():
    test = ["--test", "test -s model.pt && test -s model.pt2 && grep -q tanh repro.py"]
    model = save(lambda x: x.tanh().sin(), torch.ones(1))
    assert result_of(*model, *test, "--device", "cpu")["after"]["ops"] == 1


@pytest.mark.skipif(hasattr(torch.jit, "load"), reason="this PyTorch has torch.jit.load")
def test_a_test_that_needs_what_pytorch_removed_is_told_what_to_use():
    Path("mine.py").write_text("import torch; torch.jit.load('model.pt')")
    said = refusal(*save(torch.tanh, torch.ones(1)), "--test", f"{sys.executable} mine.py")
    assert "torch.export.load" in said
