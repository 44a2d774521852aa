"""Keeps the strings that a running program was given out of its capture.

A capture is reduced only if it still shows the fault, so a string that matters is not lost unseen.
"""

from __future__ import annotations

import functools
import re
from typing import Any

from ..common.vocabulary import Vocabulary, content_of, loaded_files
from .ownership import is_users_file

# Libraries such as einops compose these.
EINSUM_EQUATION = re.compile(r"[a-zA-Z., ]+->[a-zA-Z. ]*")


@functools.cache
def users_vocabulary() -> Vocabulary:
    own = map(content_of, filter(is_users_file, loaded_files()))
    return Vocabulary(b"\n".join(own).decode(errors="replace"))


def neutral_argument(argument: Any) -> Any:
    if isinstance(argument, list):
        return [neutral_argument(item) for item in argument]
    is_text = isinstance(argument, str) and not EINSUM_EQUATION.fullmatch(argument)
    return users_vocabulary().neutral(argument) if is_text else argument


def make_calls_neutral(graph: dict[str, Any]) -> None:
    for call in graph["calls"]:
        call["arguments"] = neutral_argument(call["arguments"])
        for body in call.get("bodies", ()):
            make_calls_neutral(body["graph"])


def make_neutral(capture: dict[str, Any]) -> None:
    make_calls_neutral(capture["graph"])
    for recorded in capture["inputs"]:
        # A reproducer names its tensors after these, and some come from the keys of a dict.
        words = re.findall(r"[^\W_]+", recorded["name"].rpartition(".")[2])
        if not all(map(users_vocabulary().has_word, words)):
            recorded["name"] = ""
