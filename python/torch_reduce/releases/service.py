"""Answers one question of the reducer's, as a line of JSON: PYTHON QUESTION ARGUMENT..."""

from __future__ import annotations

import json
from typing import Any

from . import index
from .environments import Environment, cache_folder
from .installer import Failure, Installer, NoSolution

Answer = dict[str, Any]


class Service:
    def __init__(self, python: str) -> None:
        self.installer = Installer(python)

    def releases(self, text: str, own_build: str = "") -> Answer:
        """The build under test takes its place among them, since it needs no download."""
        wanted = index.Range.parse(text)
        found = index.releases(wanted, self.installer)
        own = own_build.partition("+")[0]
        if own and wanted.holds(own):
            found = sorted({*found, own}, key=index.numbers)
        newer = [each for each in found if own and index.numbers(each) > index.numbers(own)]
        return {"releases": found, "own": own, "newer": newer, "cache": str(cache_folder())}

    def plan(self, release: str) -> Answer:
        try:
            environment = Environment(release, self.installer)
        except NoSolution:
            raise Failure("the index lacks its wheels for this Python") from None
        is_made = environment.is_made()
        return {"is_made": is_made, "bytes": 0 if is_made else environment.download()}

    def make(self, release: str) -> Answer:
        environment = Environment(release, self.installer)
        environment.make()
        (packages,) = environment.folder.glob("lib/*/site-packages")
        return {"python": str(environment.folder / "bin/python"), "packages": str(packages)}


def main(python: str, question: str, *arguments: str) -> None:
    try:
        answer = getattr(Service(python), question)(*arguments)
    except (Failure, OSError) as failure:
        answer = {"problem": str(failure)}
    print(json.dumps(answer))
