"""Which releases the index has, and which files each of them takes."""

from __future__ import annotations

import contextlib
import re
import urllib.parse
import urllib.request
from dataclasses import dataclass
from pathlib import Path

from .installer import Failure, Installer, NoSolution

Numbers = tuple[int, ...]
FIRST_WITH_COMPILE = "2.0"
# Releases that only these have wheels for are listed too, so that they can be named as skipped.
OTHER_PYTHONS = ("3.10", "3.13")


def numbers(version: str) -> Numbers:
    """A build on the way to a release, such as 2.9.0a0 or 2.9.0.dev1, sorts before it."""
    release, rest = re.findall(r"^(\d+(?:\.\d+)*)([^+]*)", version)[0]
    parts = [*map(int, release.split(".")), 0, 0][:3]
    return (*parts, 0 if not rest else 1 if "post" in rest else -1)


@dataclass
class Range:
    """An end that is not given is open, and `2.9` as the last one takes in 2.9.1."""

    first: str
    beyond: str

    @classmethod
    def parse(cls, text: str) -> Range:
        first, last = text.split("..")
        *leading, final = (last or "999").split(".")
        return cls(first or FIRST_WITH_COMPILE, ".".join([*leading, str(int(final) + 1)]))

    def holds(self, version: str) -> bool:
        return numbers(self.first) <= numbers(version) < (*numbers(self.beyond)[:3], -1)


def releases_for(wanted: Range, installer: Installer, options: tuple[str, ...]) -> list[str]:
    """uv lists nothing, so it is asked again and again for the newest below the last one."""
    found = [wanted.beyond]
    with contextlib.suppress(NoSolution):
        while True:
            pin = installer.resolve(f"torch>={wanted.first},<{found[-1]}", "--no-deps", *options)
            newest = re.search(r"(?m)^torch==([^\s+;]+)", pin)
            if not newest or numbers(newest[1]) >= numbers(found[-1]):
                raise Failure("uv's configuration overrides the version of torch")
            found.append(newest[1])
    return found[1:]


def releases(wanted: Range, installer: Installer) -> list[str]:
    """The oldest first."""
    if numbers(wanted.first) >= numbers(wanted.beyond):
        raise Failure("the older release comes first")
    if not (own := releases_for(wanted, installer, ())):
        raise Failure("the index has no release of torch in that range for this Python")
    others = [releases_for(wanted, installer, ("--python-version", one)) for one in OTHER_PYTHONS]
    return sorted(set(own).union(*others), key=numbers)


@dataclass(frozen=True)
class Wheel:
    package: str
    place: str
    stated_size: int | None

    def size(self) -> int | None:
        """Most indexes but the public one state none."""
        if self.stated_size is not None:
            return self.stated_size
        with contextlib.suppress(OSError, TypeError, ValueError):
            if not urllib.parse.urlparse(self.place).scheme:
                return Path(self.place).stat().st_size
            request = urllib.request.Request(self.place, method="HEAD")
            with urllib.request.urlopen(request, timeout=20) as answer:
                return int(answer.headers["Content-Length"])
        return None


def wheels(release: str, installer: Installer) -> list[Wheel]:
    """Of the release and all that it needs, for this Python."""
    lock = installer.resolve(f"torch=={release}", "--no-build", "--format", "pylock.toml")
    found = []
    for entry in lock.split("[[packages]]")[1:]:  # Python has no TOML reader before 3.11.
        name = re.findall(r'(?m)^name = "(.*)"', entry)[0]
        place, rest = re.findall(r'(?:url|path) = "([^"]*\.whl)[^"]*"(.*)', entry)[0]
        sizes = re.findall(r"size = (\d+)", rest)
        found.append(Wheel(name, place, int(sizes[0]) if sizes else None))
    return found
