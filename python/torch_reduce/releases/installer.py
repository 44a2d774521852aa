"""Runs uv against the index that the user has configured."""

from __future__ import annotations

import ast
import contextlib
import importlib
import os
import shutil
import subprocess
from pathlib import Path

NO_SOLUTION = 1  # uv's exit status; it is 2 if uv could not ask.
FROM_PIP = {
    "index-url": "UV_DEFAULT_INDEX",
    "extra-index-url": "UV_EXTRA_INDEX_URL",
    "trusted-host": "UV_INSECURE_HOST",
}


class Failure(Exception):
    """Its message is for the user."""


class NoSolution(Failure):
    """The index answered, and has nothing that fits."""


def find_uv() -> str:
    try:
        return shutil.which("uv") or str(importlib.import_module("uv").find_uv_bin())
    except ImportError:
        raise Failure("it needs uv: pip install uv") from None


def pips_settings(python: str) -> dict[str, list[str]]:
    listing = subprocess.run([python, "-m", "pip", "config", "list"], capture_output=True)
    lines = os.fsdecode(listing.stdout).splitlines()
    listed = dict(line.split("=", 1) for line in lines if "=" in line)
    return {
        key.removeprefix(section): ast.literal_eval(value).split()
        for section in ("global.", "install.", ":env:.")  # The later one wins.
        for key, value in listed.items()
        if key.startswith(section)
    }


class Installer:
    """For one interpreter."""

    def __init__(self, python: str) -> None:
        self.python, self.uv = shutil.which(python) or python, find_uv()
        self.options: list[str] = []
        self.variables = {k: v for k, v in os.environ.items() if not k.startswith("UV_")}
        shown = ("--emit-index-url", "--emit-find-links")
        default_index = self.resolve("", "--no-config", "--no-cache", *shown)
        self.variables = dict(os.environ)
        if self.resolve("", *shown) == default_index:
            self.follow(pips_settings(self.python))

    def follow(self, pip: dict[str, list[str]]) -> None:
        """uv reads none of pip's configuration, which is where most people name their mirror."""
        variables = {name: " ".join(pip[key]) for key, name in FROM_PIP.items() if key in pip}
        # pip takes the best of all its indexes, and passes over a folder that is not there.
        if "extra-index-url" in pip:
            variables["UV_INDEX_STRATEGY"] = "unsafe-best-match"
        if links := [one for one in pip.get("find-links", ()) if ":" in one or Path(one).exists()]:
            variables["UV_FIND_LINKS"] = ",".join(links)
        if "cert" in pip:
            variables["SSL_CERT_FILE"] = " ".join(pip["cert"])
        self.variables = {**variables, **self.variables}
        if "".join(pip.get("no-index", ())).lower() in ("1", "true", "yes", "on"):
            self.options.append("--no-index")

    def run(self, *words: str, given: str = "") -> str:
        command = [self.uv, "--quiet", "--color=never", "--no-python-downloads", *words]
        done = subprocess.run(
            command, input=given.encode(), capture_output=True, env=self.variables
        )
        if done.returncode:
            problem = " ".join(os.fsdecode(done.stderr).split()).removeprefix("error: ")
            raise (NoSolution if done.returncode == NO_SOLUTION else Failure)(problem)
        return done.stdout.decode()

    def resolve(self, requirement: str, *options: str) -> str:
        words = ("pip", "compile", "-", "--python", self.python, "--no-header", "--no-annotate")
        return self.run(*words, *self.options, *options, given=requirement)

    def make_environment(self, folder: Path, requirement: str) -> None:
        self.run("venv", "--no-project", "--python", self.python, str(folder))
        python = str(folder / "bin/python")
        install = ("pip", "install", "--python", python, "--no-build", *self.options)
        self.run(*install, requirement)
        # Inductor imports it, but older releases do not require it. A folder of wheels may lack it.
        with contextlib.suppress(NoSolution):
            self.run(*install, "setuptools")
