"""Faults that need earlier calls end as a graph with the steps that matter."""

from pathlib import Path

import pytest
from helpers import FAULTS, command, result_of

PROGRAM = Path(__file__).parent / "programs/later_calls.py"


def program_with(name):
    return ["--backend", f"{FAULTS}/stateful_backends.py:{name}", PROGRAM, "--", name]


def reduced(name, cache, *flags):
    result = result_of("--jobs", "1", "--cache", cache, *flags, *program_with(name))
    assert (result["form"], result["verified"], result["after"]["ops"]) == ("graph", True, 1)
    assert not Path("reduced/model.pt").exists()
    return result


@pytest.mark.slow
def test_a_fault_at_call_60_ends_with_the_two_calls_that_it_needs(cache):
    result = reduced("wrong_at_a_new_size", cache)
    assert result["location"]["call"] == 60
    assert result["reproducer"].count("function(") == 2
    assert "range(" not in result["reproducer"]
    (said,) = [each["text"] for each in result["conditions"] if each["factor"] == "steps"]
    assert said.startswith("call 1 of the program matters: it fails only when it follows an")
    assert "other sizes" in said


@pytest.mark.parametrize(
    ("name", "step"),
    [
        pytest.param("stale_weights", ".mul_(0.5)", marks=pytest.mark.slow),
        pytest.param("wrong_at_the_sixth_call", "range(5)", marks=pytest.mark.slow),
        pytest.param("wrong_on_its_own_output", " = function(", marks=pytest.mark.slow),
        ("one_buffer_for_all_results", "return kept"),
    ],
)
def test_the_step_that_matters_stays(name, step, cache):
    assert step in reduced(name, cache, "--no-explain")["reproducer"]


def test_a_result_that_nobody_holds_may_be_overwritten():
    command("check", *program_with("one_buffer_for_all_results"), "--drop")
