"""Related sizes, writes that can go, races and scripts, through the real workers."""

import warnings

import pytest
import torch
from helpers import FAULTS, conditions, corpus_options, opened_page

import torch_reduce

WRONG_TANH = f"{FAULTS}/backends.py:wrong_tanh"


def ops_of(result):
    return [entry["op"] for entry in result.json["program"]["ops"]]


def test_equal_sizes_shrink_together_and_are_stated():
    backend = f"{FAULTS}/backends.py:wrong_tanh_of_squares"
    result = torch_reduce.reduce(torch.tanh, [torch.randn(4, 4)], backend=backend, workaround=False)
    assert result.after.elements == 9
    assert conditions(result, "size").startswith(
        "fails when x.size(-2) == x.size(-1) and x.size(-2) > 2 "
    )
    assert result.json["failure_ratio"] == {"failed": 20, "runs": 20}
    with opened_page(result.reproducer.parent) as page:
        assert "(3, 4)" in page.text_content("body")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("case", "elements", "rule"),
    [
        ("square_only", 36, "x.size(-2) == x.size(-1) and x.size(-2) > 5"),
        ("size_divides_size", 18, "x.size(-1) % x.size(-2) == 0 and x.size(-2) > 2"),
    ],
)
def test_related_sizes_under_inductor(case, elements, rule, cache):
    result = torch_reduce.reduce(**corpus_options(case), cache=cache)
    assert result.after.elements == elements
    assert conditions(result, "size").startswith(f"fails when {rule}")


def test_a_write_goes_where_what_it_writes_is_wrong():
    def model(state, x):
        state.add_(x.tanh())
        return state * 2

    inputs = [torch.randn(2), torch.randn(2)]
    assert torch_reduce.check(model, inputs, backend=WRONG_TANH).kind == "mutation"
    result = torch_reduce.reduce(model, inputs, backend=WRONG_TANH, explain=False)
    assert (result.kind, ops_of(result), result.json["verified"]) == ("value", ["tanh"], True)


def test_an_exception_that_comes_and_goes_is_counted():
    backend = f"{FAULTS}/backends.py:raises_now_and_then"
    result = torch_reduce.reduce(torch.tanh, [torch.ones(1)], backend=backend, explain=False)
    assert result.json["failure_ratio"] == {"failed": 11, "runs": 22}
    assert result.json["verified"]


def chatty(x):
    warnings.warn(f"{x.size(0)} rows", stacklevel=2)
    print("x is", x)
    assert bool(x.isfinite().all()), f"not finite: {x}"
    rows: list[list[float]] = x.tanh().tolist()
    return x[:, [1, 0]] + torch.tensor(rows)


def test_a_script_may_talk_and_a_fault_before_tolist_is_found():
    torch.jit._script.script(chatty).save("model.pt")
    model = {"model": "model.pt", "input": ["f32[2,2]"]}
    assert torch_reduce.check(**model, backend="eager").verdict == "match"
    assert torch_reduce.check(**model, backend=WRONG_TANH).kind == "value"
