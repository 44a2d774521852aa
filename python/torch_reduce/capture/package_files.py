"""What a package's file tells of how it was built, and from what."""

from __future__ import annotations

import json
import re
import zipfile
from typing import Any

import torch

from ..common.tensor_files import whole_storage

WEIGHTS_SOUGHT = 8
BYTES_SOUGHT = 256


def folders_in(file: str) -> set[str]:
    if not zipfile.is_zipfile(file):
        return set()
    with zipfile.ZipFile(file) as archive:
        return {part for name in archive.namelist() for part in name.split("/")[:-1]}


def is_package(file: str) -> bool:
    """They share their ending with exported programs."""
    return "aotinductor" in folders_in(file)


def is_only_package(file: str) -> bool:
    return is_package(file) and "models" not in folders_in(file)


def holds_weights_of(file: str, program: Any) -> bool | None:
    """By a sample of their bytes. None if the program has no parameter."""
    weights = [x.detach() for x in program.parameters() if x.numel()]
    sought = set()
    for weight in weights[:: len(weights) // WEIGHTS_SOUGHT + 1]:
        stored = whole_storage(weight)[weight.storage_offset() :][: weight.numel()]
        sought.add(bytes(stored.view(torch.uint8)[:BYTES_SOUGHT].tolist()))
    with zipfile.ZipFile(file) as archive:
        for name in archive.namelist():
            content = archive.read(name)
            sought = {each for each in sought if each not in content}
    return not sought if weights else None


def settings_in(file: str) -> set[str]:
    """Its metadata, and the compiler's flags that name no path."""
    settings = set()
    with zipfile.ZipFile(file) as archive:
        for name in archive.namelist():
            if name.endswith("_metadata.json"):
                settings |= {f"{k}={v}" for k, v in json.loads(archive.read(name)).items()}
            elif name.endswith(".cpp"):
                text = archive.read(name).decode(errors="replace")
                for command in re.findall(r"^// Compile cmd\n// (.*)", text, re.MULTILINE):
                    words = command.replace("-D  ", "-D").replace("-D ", "-D").split()
                    settings |= {word for word in words if word[0] == "-" and "/" not in word}
    return settings
