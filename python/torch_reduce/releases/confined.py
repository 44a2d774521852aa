"""Runs a reproducer that was made of the user's source as its candidates ran: in the sandbox."""

from __future__ import annotations

import os
import shutil
from pathlib import Path

from ..source.running import sandbox


def main(root: str, cache: str, users_folder: str, python: str, *files: str) -> None:
    """The first file is the reproducer, and the others lie beside it."""
    work = Path(root, "work")
    sandbox.mirror(Path(users_folder), work)
    for file in map(Path, files):
        (work / file.name).unlink(missing_ok=True)  # It may be a link to the user's own.
        shutil.copy(file, work)
    sandbox.confine(Path(root), Path(cache))
    os.chdir(work)
    os.execvp(python, [python, str(work / Path(files[0]).name)])
