"""Tables of results as they stand in a trace: each tensor as a digest, and some of its elements."""

from __future__ import annotations

import hashlib
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ..common.tensor_files import dtype_name, fingerprint, is_bulky, memory_of, raw_bytes
from ..judging.results import Key, Results, Section, Shown, parts_of
from ..judging.tolerance import SAMPLE, STEP

Row = list[Any]  # Section, name, aspect, and the value or what stands for a tensor.


def digest_of(tensor: Tensor) -> str:
    if is_bulky(tensor):  # It need not leave the GPU.
        return hashlib.sha1(repr(fingerprint(tensor)).encode()).hexdigest()
    data = raw_bytes(tensor).cpu()
    return hashlib.sha1(memory_of(data)).hexdigest()


class TensorFile:
    """Each process of a rerun has one. A tensor that comes again is not written again."""

    def __init__(self, path: Path) -> None:
        self.file = path.open("ab", buffering=0)
        self.places: dict[tuple[str, int], int] = {}

    def describe(self, tensor: Tensor, most_elements: int) -> dict[str, Any]:
        digest, total = digest_of(tensor), tensor.numel()
        count = total if total <= most_elements else SAMPLE
        if (digest, count) not in self.places:
            rows = raw_bytes(tensor).view(total, tensor.element_size())
            if count < total:
                rows = rows[torch.arange(count, device=rows.device) * STEP % total]
            rows = rows.cpu()
            self.places[digest, count] = self.file.tell()
            self.file.write(memory_of(rows))
        form = {"dtype": dtype_name(tensor.dtype), "shape": list(tensor.shape)}
        return {**form, "digest": digest, "count": count, "offset": self.places[digest, count]}

    def rows_of(self, results: Results, most_elements: int) -> list[Row]:
        rows = []
        for (section, name, _, aspect, _), value in results.items():
            if isinstance(value, Tensor):
                for path, part in parts_of(value).items():
                    rows.append([section, name + path, "", self.describe(part, most_elements)])
            else:
                value = value.compared if isinstance(value, Shown) else value
                is_json = value is None or type(value) in (bool, int, str)
                rows.append([section, name, aspect, value if is_json else str(value)])
        return rows


def results_in(rows: list[Row], file: Path) -> Results:
    results: Results = {}
    with file.open("rb") as data:
        for section, name, aspect, value in rows:
            key = Key(Section(section), name, 0, aspect)
            if not isinstance(value, dict):
                results[key] = value
                continue
            tensor = torch.empty(value["count"], dtype=getattr(torch, value["dtype"]))
            data.seek(value["offset"])
            data.readinto(memory_of(tensor))
            if value["count"] == torch.Size(value["shape"]).numel():
                results[key] = tensor.view(value["shape"])
            else:
                results[key._replace(aspect="shape")] = value["shape"]
                results[key._replace(name=f"a sample of {name}")] = tensor
    return results
