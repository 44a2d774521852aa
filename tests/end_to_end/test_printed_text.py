"""Which differences in what two runs print are evidence."""

import pytest

from torch_reduce.reruns.text import difference_in_text

# What the uncompiled run prints, the compiled one, and the repeat; and whether that is a fault.
CASES = {
    "a number": ("loss 0.52", "loss 0.71", "loss 0.52", True),
    "its last digit": ("loss 0.52", "loss 0.53", "loss 0.52", False),
    "its only digit": ("tensor(0.)", "tensor(1.)", "tensor(0.)", True),
    "a count": ("7 samples", "8 samples", "7 samples", True),
    "a NaN": ("loss 0.5", "loss nan", "loss 0.5", True),
    "a word": ("ok True", "ok False", "ok True", True),
    "a lost line": ("a\nhook ran", "a", "a\nhook ran", True),
    "a new line": ("a", "a\na", "a", True),
    "a time": ("loss 0.5 in 1.0 s", "loss 0.5 in 9.0 s", "loss 0.5 in 62.7 s", False),
    "a number beside a time": ("0.5 in 1.0 s", "0.9 in 9.0 s", "0.5 in 62.7 s", True),
    "a random word": ("id abc", "id xyz", "id qrs", False),
    "another order": (
        "rank 0 1.5\nrank 1 2.5",
        "rank 1 2.5\nrank 0 1.5",
        "rank 0 1.5\nrank 1 2.5",
        False,
    ),
    "a node of autograd": (
        "tensor([1.], grad_fn=<SinBackward0>)",
        "tensor([1.],\n       grad_fn=<CompiledFunctionBackward>)",
        "tensor([1.], grad_fn=<SinBackward0>)",
        False,
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_the_finding(case):
    expected, actual, repeat, is_fault = CASES[case]
    assert bool(difference_in_text(expected, actual, [repeat], only_decimals=False)) == is_fault


def test_what_jitter_moves_may_differ_by_a_few_times_as_much():
    def differs(actual):
        return difference_in_text("0.500", actual, ["0.500", "0.510"], only_decimals=False)

    assert not differs("0.530")
    assert differs("0.600") == ("0.500", "0.600")


def test_of_a_librarys_output_only_decimals_count():
    expected = "2 warnings\nloss 0.50"
    assert not difference_in_text(expected, "3 warnings\nloss 0.50\nnew", [], only_decimals=True)
    assert difference_in_text(expected, "2 warnings\nloss 0.90", [], only_decimals=True)
