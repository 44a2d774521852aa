"""Where rounding comes from, and what lessens it."""

from pathlib import Path

import pytest
import torch
from helpers import command, corpus_case, opened_page, result_of, run_python

NARROW = """import torch
from torch import nn


class Narrow(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(32, 32).bfloat16()

    def forward(self, x):
        return (self.linear(x.bfloat16()).tanh() * 1.1 + 0.3).exp().float()


def wide():
    return nn.Sequential(*[x for _ in range(6) for x in (nn.Linear(32, 32), nn.SiLU(inplace=True))])


torch.manual_seed(0)
model = nn.Sequential(wide(), Narrow(), wide(), nn.LayerNorm(32))
with torch.no_grad():
    x = 100 * torch.randn(8, 32)
    fast = torch.compile(model)
    torch.save((fast(x), model(x)), "results.pt")
"""
ROUND_TRIP = """import torch


@torch.compile
def f(x):
    sent = (x * 1e-6).half()
    y = sent.float() * 1e6
    return y, y.square().mean()


f(torch.linspace(0.5, 1, 64))
"""


def test_noise_is_put_down_to_its_op_and_plotted():
    said = command(*corpus_case("noise_batch_norm_mean"), status=3).stdout
    assert "batch_norm" in said.split("rounding  ")[1].splitlines()[1]
    rows = result_of("explain", *corpus_case("noise_batch_norm_mean"), status=3)["rounding"]
    assert [row["op"] for row in rows][1:] == ["batch_norm", "adaptive_avg_pool2d"]
    assert sum(row["share"] for row in rows) == pytest.approx(1)
    assert rows[0]["share"] < 0.01  # The norm takes the convolution's error out again.
    with opened_page("reduced") as page:
        assert page.locator("svg .eager circle").count() == 3
        assert page.locator("svg .compiled circle").count() == 3
        assert "batch_norm" in page.locator(".shares tr").nth(1).inner_text()


def test_a_cast_that_is_left_out_is_named_and_a_scalar_is_judged():
    Path("trip.py").write_text(ROUND_TRIP)
    result = result_of("explain", "trip.py", "-o", "out", status=3)
    casts = [(row["dropped_cast"], row["line"]) for row in result["rounding"]]
    assert [cast for cast in casts if cast[0]] == [("float16", 6)]
    assert result["scalar_errors"]["reference"] > 100 * result["scalar_errors"]["subject"]
    assert "emulate_precision_casts" in result["workaround"]["code"]
    assert "cast to float16 at trip.py:6" in Path("out/report.html").read_text()


BROKEN_LOSS = """import torch


def loss_of(x):
    y = (x * 1.1).sin() * 3.3 - 3 * x
    torch._dynamo.graph_break()
    return y.float().square().mean() if x.itemsize < 8 else y.square().mean()


torch.manual_seed(0)
x = torch.randn(64).bfloat16()
exact = loss_of(x.double()).item()
print(abs(loss_of(x).item() - exact), abs(torch.compile(loss_of)(x).item() - exact))
"""


def test_a_loss_behind_a_graph_break_has_the_errors_of_plain_runs():
    Path("loss.py").write_text(BROKEN_LOSS)
    errors = result_of("check", "loss.py")["scalar_errors"]
    plain = list(map(float, run_python("loss.py").stdout.split()))
    assert [errors["reference"], errors["subject"]] == pytest.approx(plain, 1e-3)


def gap_in_plain_run():
    assert run_python("narrow.py").returncode == 0
    compiled, eager = torch.load("results.pt")
    return (compiled - eager).abs().max()


def test_the_one_narrow_module_is_put_in_float32():
    Path("narrow.py").write_text(NARROW)
    assert gap_in_plain_run() > 1e-5
    result = result_of("narrow.py", "--rtol", "0", "--atol", "1e-5")
    assert sum(x["share"] for x in result["rounding"] if x["module"].startswith("1")) > 0.99
    best = result["ways_out"][0]
    assert (best["change"], best["proven_on"]) == ("compute 1 in float32", "command")
    assert best["seconds"] > 0
    command("-p1", "-i", "reduced/workaround.patch", program="patch")
    assert gap_in_plain_run() <= 1e-5
