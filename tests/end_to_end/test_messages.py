"""The messages between C++ and Python have the same fields and types on both sides."""

import collections.abc
import enum
import inspect
import json
import subprocess
import types
import typing

import pytest
from helpers import COMMAND

from torch_reduce.culprit.messages import Inspection, ScriptRequest
from torch_reduce.judging.fault import Fault
from torch_reduce.reruns.conditions import Conditions
from torch_reduce.watch.event_log import Place, Request
from torch_reduce.workarounds.service import WorkaroundService
from torch_reduce.worker.check_request import CheckRequest
from torch_reduce.worker.rounding import RoundingRequest, SegmentErrors

# Python reads only some fields of these, and C++ has no use for some of a fault's.
ONLY_IN_CPP = {"words", "exit"}
READ_IN_PART = {"fault", "workaround"}
ONLY_IN_PYTHON = {"subject", "origin"}
PLAIN = {str: "text", int: 3, float: 0.5, bool: True, type(None): None, typing.Any: None}


def fields_of(thing):
    return typing.get_type_hints(thing, include_extras=True)


def example(kind):
    """A value of that type in which nothing is left out, and nothing is at its default."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin is typing.Annotated:
        return example(arguments[1])
    if kind in PLAIN:
        return PLAIN[kind]
    if origin in (typing.Union, types.UnionType):
        return example(arguments[0])
    if origin is typing.Literal:
        return arguments[-1]
    if origin is tuple:
        return [example(each) for each in arguments]
    if origin is dict:
        return None if arguments[1] is typing.Any else {"key": example(arguments[1])}
    if origin in (list, collections.abc.Sequence):
        return [example(arguments[0])]
    if issubclass(kind, enum.Enum):
        return list(kind)[-1].value
    return {name: example(each) for name, each in fields_of(kind).items()}


def differences(python, cpp, path="", *, in_part=False):
    if isinstance(python, dict) and isinstance(cpp, dict):
        for name in sorted(python.keys() | cpp.keys()):
            if name in python and name in cpp:
                is_part = name in READ_IN_PART and path != ""
                yield from differences(python[name], cpp[name], f"{path}.{name}", in_part=is_part)
            elif name in python and name not in ONLY_IN_PYTHON:
                yield f"{path}.{name} is only in Python"
            elif name in cpp and not in_part and name not in ONLY_IN_CPP:
                yield f"{path}.{name} is only in C++"
    elif isinstance(python, list) and isinstance(cpp, list) and len(python) == len(cpp):
        for pair in zip(python, cpp):
            yield from differences(*pair, path)
    elif python != cpp or type(python) is not type(cpp):
        yield f"{path} is {python!r} in Python and {cpp!r} in C++"


def echoed(messages):
    echo = [COMMAND.with_name("echo-messages")]
    run = subprocess.run(echo, input=json.dumps(messages), capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    return json.loads(run.stdout)


@pytest.fixture
def messages():
    questions = {}
    for name, method in inspect.getmembers(WorkaroundService, inspect.isfunction):
        if not name.startswith("_") and name != "answer":
            fields = {k: example(kind) for k, kind in fields_of(method).items()}
            questions[name] = {"answer": fields.pop("return"), "arguments": fields}
    kinds = {
        "check": CheckRequest,
        "watch": Request,
        "conditions": Conditions,
        "place": Place,
        "inspection": Inspection,
        "script": ScriptRequest,
        "rounding": RoundingRequest,
        "segment": SegmentErrors,
    }
    return {
        "questions": questions,
        "fault": example(Fault),
        **{k: example(v) for k, v in kinds.items()},
    }


def test_each_message_comes_back_from_cpp_as_it_was(messages):
    assert list(differences(messages, echoed(messages))) == []


def test_a_field_on_one_side_only_is_noticed(messages):
    messages["place"]["turn"] = messages["place"].pop("call")
    found = list(differences(messages, echoed(messages)))
    assert found == [".place.call is only in C++", ".place.turn is only in Python"]
