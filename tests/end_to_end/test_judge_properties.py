"""What must hold of the judge at every dtype, size and scale, for each way into it.

Run as a script, it measures the table of smallest errors in docs/oracles.md.
"""

import itertools

import pytest
import torch
from test_judging import fault_of_call, fault_of_graph, judge

COLUMNS, SIZES, SEEDS = 16, (1, 8, 128), (0, 1)
# For one element, and for all in one direction.
SMALLEST_ERRORS = {
    torch.float64: (2e-7, 2e-7),
    torch.float32: (2e-5, 2e-5),
    torch.float16: (2e-2, 5e-3),
    torch.bfloat16: (2e-1, 5e-2),
}
DTYPES = pytest.mark.parametrize("dtype", SMALLEST_ERRORS, ids=str)


def model(x, weight):
    """It scales with `x`."""
    hidden = x @ weight
    return (hidden - hidden.mean(1, keepdim=True)) * 1.7 + x


def rounded_otherwise(x, weight):
    """With wider intermediates, and sums in another order."""
    wide = torch.promote_types(x.dtype, torch.float32)
    return model(x.to(wide).flip(1), weight.to(wide).flip(0, 1)).flip(1).to(x.dtype)


def with_one_wrong(error):
    def compiled(*inputs):
        y = rounded_otherwise(*inputs)
        y.view(-1)[y.abs().argmax()] *= 1 + error
        return y

    return compiled


def with_all_wrong(error):
    return lambda x, weight: (rounded_otherwise(x, weight).double() * (1 + error)).to(x.dtype)


def problems(dtype, sizes=SIZES):
    scales = (1e-3, 1, 1e3) if dtype == torch.float16 else (1e-6, 1, 1e6)
    for rows, scale, seed in itertools.product(sizes, scales, SEEDS):
        generator = torch.Generator().manual_seed(seed)
        x, weight = (torch.randn(n, COLUMNS, generator=generator) for n in (rows, COLUMNS))
        yield (x.double() * scale).to(dtype), (weight / COLUMNS**0.5).to(dtype)


def findings(compiled, inputs, eager=model):
    """Whether each entry point finds a fault, for each of the inputs."""
    return {
        is_found
        for each in inputs
        for is_found in (
            judge(eager, [compiled], *each)["verdict"] == "mismatch",
            fault_of_call(eager, compiled, *each) is not None,
            fault_of_graph(eager, compiled, *each) is not None,
        )
    }


def finds_one_wrong(dtype, error):
    return findings(with_one_wrong(error), problems(dtype)) == {True}


def finds_all_wrong(dtype, error):
    return findings(with_all_wrong(error), problems(dtype, SIZES[1:])) == {True}


@DTYPES
def test_rounding_is_never_a_fault(dtype):
    assert findings(rounded_otherwise, problems(dtype)) == {False}


@DTYPES
def test_a_result_that_is_all_rounding_is_never_a_fault(dtype):
    def summed(function):
        return lambda x, weight: (function(x, weight) - x).sum(1)

    assert findings(summed(rounded_otherwise), problems(dtype), summed(model)) == {False}


@DTYPES
def test_one_wrong_element_is_always_found(dtype):
    assert finds_one_wrong(dtype, SMALLEST_ERRORS[dtype][0])


@DTYPES
def test_an_error_in_one_direction_is_always_found(dtype):
    assert finds_all_wrong(dtype, SMALLEST_ERRORS[dtype][1])


@pytest.mark.parametrize("dtype", [torch.int8, torch.int32, torch.int64], ids=str)
def test_an_integer_that_is_off_by_one_is_always_found(dtype):
    def compiled(x):
        return x - (torch.arange(len(x)) == len(x) // 2).to(dtype)

    values = (1, torch.iinfo(dtype).max)
    inputs = [(torch.full([size], value, dtype=dtype),) for size in SIZES for value in values]
    assert findings(compiled, inputs, torch.clone) == {True}


if __name__ == "__main__":
    errors = [digit * 10.0**power for power in range(-7, 1) for digit in (2, 5, 10)]
    for dtype in SMALLEST_ERRORS:
        tests = finds_one_wrong, finds_all_wrong
        print(dtype, *(f"{next(e for e in errors if finds(dtype, e)):g}" for finds in tests))
