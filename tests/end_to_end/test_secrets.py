"""Which strings may be written into a file that is shared."""

import ast
from pathlib import Path

import pytest
from helpers import result_of

from torch_reduce.common.vocabulary import Vocabulary
from torch_reduce.source.gathering.commands import gather
from torch_reduce.source.privacy import private_parts, variables_read

READS = "import torch\nrow = open('rows.csv').readline()\n"


@pytest.mark.parametrize("text", ["own", "cuda", "max-autotune", "ATEN,TRITON", "1e-4", "", ", "])
def test_a_string_that_code_spells_stays(text):
    import torch._inductor.config  # noqa: F401

    assert Vocabulary("mode = 'own'").neutral(text) == text


def test_any_other_becomes_a_neutral_one_of_its_own(monkeypatch):
    monkeypatch.setenv("DATABASE_PASSWORD", "relu")
    given = "{'zq-1': ['the red house', b'zq-2', 'relu'], 'zq-3': ('4111111111111111', 'zq-1')}"
    assert ast.literal_eval(Vocabulary("text1").neutral_in(given)) == {
        "text2": ["text4", b"text5", "text6"],
        "text3": ("text7", "text2"),
    }


@pytest.mark.parametrize(
    ("program", "message", "parts"),
    [
        ("import torch", "KeyError: 'zq81'", []),
        (READS, "KeyError: 'the red house'", ["the red house"]),
        (READS, "RuntimeError: cannot use zq81 with size 3", ["zq81"]),
        (READS, "ValueError: no card 4111111111111111", ["4111111111111111"]),
        (READS + "assert 0, f'bad {row}'", "AssertionError: bad red house", ["house", "red"]),
    ],
)
def test_what_a_message_may_have_taken_from_outside(program, message, parts):
    assert private_parts(message, program, is_exception=True) == parts


def test_a_wrong_string_is_quoted_whole_in_its_message():
    Path("script.py").write_text(
        "import torch\nrow = 'the red house ' * 30\n"
        "def end(): return None\n"
        "torch.compiler.substitute_in_graph(end)(lambda: 7)\n"
        "torch.compile(lambda x: (x + 1, row[: end()]), backend='eager')(torch.zeros(1))"
    )
    message = result_of("check", "script.py", status=1)["message"]
    long, short = private_parts(message, READS, is_exception=False)
    assert message == f"result[1] is '{short}' instead of '{long}'"


def test_arguments_and_the_scripts_folder_are_read_when_it_runs(tmp_path_factory):
    script = tmp_path_factory.mktemp("alice") / "train.py"
    script.write_text("import sys\nflags = '--key', '--url', '--device'\nprint(__file__)")
    words = ["python", str(script), "--key", "relu", "--url=zq81", "--device", "cuda", "8"]
    command = {
        "words": words,
        "test": "",
        "backend": "",
        "calls": 1,
        "rank": 0,
        "ranks": 1,
    }
    text = gather(command)["texts"][0]
    assert not any(part in text for part in ("alice", "relu", "zq81"))
    assert all(repr(word)[1:-1] in text for word in ("--key", "--url=", "cuda", "8"))
    names = {f"REPRO_ARG_{place}": word for place, word in enumerate(words)}
    assert variables_read(ast.parse(text), names) == ["REPRO_ARG_1", "REPRO_ARG_3", "REPRO_ARG_4"]
