"""Every candidate of a random program computes the same as Python text and as TorchScript."""

import random
import runpy
from pathlib import Path
from unittest import mock

import pytest
import torch
import torch.nn.functional as F

import torch_reduce

STEPS = [
    lambda x, y: x * 2 - y,
    lambda x, y: (x @ y.t()) @ y,
    lambda x, y: torch.cat([x, y], 1)[:, ::2],
    lambda x, y: x.t().contiguous().t().add_(y),
    lambda x, y: F.layer_norm(x, x.shape[-1:]),
    lambda x, y: torch.where(x > 0, x, y).half().float(),
    lambda x, y: x.sort(0).values + y.sum(0, keepdim=True),
    lambda x, y: F.pad(x.view(-1, 2), (1, 1))[:, 1:3].reshape(x.shape) if x.is_contiguous() else -x,
    lambda x, y: F.conv1d(x[None], y[:, :4, None])[0],
]


def printed_function(reproducer):
    with mock.patch("torch.compile", lambda f: f), mock.patch("torch.testing.assert_close"):
        return runpy.run_path(str(reproducer))["f"]


@pytest.mark.parametrize("seed", range(4))
def test_each_candidate(seed, tmp_path):
    steps = random.Random(seed).sample(STEPS, 5)

    def model(x, y):
        x = x.erf()
        for step in steps:
            x = step(x, y)
        return x.tanh()

    # Two in three of the candidates that could fail do, so that every pass gets large programs.
    test = f"""cp -r . "$(mktemp -d {tmp_path}/candidate-XXXXXX)"
        count=$(ls -d {tmp_path}/candidate-* | wc -l)
        grep -q erf repro.py && grep -q tanh repro.py && [ $((count % 3)) != 0 ]"""
    torch_reduce.reduce(model, list(torch.randn(2, 4, 6)), test=test, jobs=1, explain=False)
    candidates = list(Path().glob("candidate-*"))
    assert len(candidates) > 10
    for folder in candidates:
        expected = torch.jit._serialization.load(folder / "model.pt")(
            *torch.load(folder / "inputs.pt")
        )
        actual = printed_function(folder / "repro.py")(*torch.load(folder / "inputs.pt"))
        torch.testing.assert_close(actual, expected, equal_nan=True)
