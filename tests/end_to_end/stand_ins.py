"""A package index on this machine, whose releases of torch are the real one with a change."""

import contextlib
import functools
import http.server
import os
import sys
import threading
import zipfile
from pathlib import Path

AS_INSTALLED = f"""
import sys
sys.path[:] = {sys.path!r}
del sys.modules["torch"]
import torch
"""
FAULTY = AS_INSTALLED
SOUND = AS_INSTALLED + "torch.compile = lambda f, **_: f"
BROKEN = "raise ImportError('libcudart.so.1: cannot open shared object file')"
# It ends with the type of exception that a reproducer's own check raises.
OTHER_FAULT = f"""{AS_INSTALLED}
import os
def compile(f, **_):
    assert "TORCHDYNAMO_DISABLE" in os.environ, "no lowering"
    return f
torch.compile = compile
"""


def write_wheel(root, name, version, code="", tag="py3-none-any"):
    info = f"{name}-{version}.dist-info"
    (root / name).mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(root / name / f"{name}-{version}-{tag}.whl", "w") as wheel:
        wheel.writestr(f"{name}/__init__.py", code)
        wheel.writestr(f"{name}/padding", bytes(20_000))
        wheel.writestr(
            f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}"
        )
        wheel.writestr(f"{info}/WHEEL", f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}")
        wheel.writestr(f"{info}/RECORD", "")


@contextlib.contextmanager
def index_of(releases, monkeypatch):
    """Yields the paths that are fetched. A release whose code is None is for another Python."""
    root, fetched = Path("index").absolute(), []
    other_python = "cp313" if sys.version_info[:2] == (3, 10) else "cp310"
    for version, code in releases.items():
        tag = (
            "py3-none-any" if code else f"{other_python}-{other_python}-linux_{os.uname().machine}"
        )
        write_wheel(root, "torch", version, code or "", tag)

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *_):
            fetched.append(self.path)

    handler = functools.partial(Handler, directory=root)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        for name in [name for name in os.environ if name.startswith(("UV_", "PIP_"))]:
            monkeypatch.delenv(name)
        monkeypatch.setenv("UV_NO_CONFIG", "1")
        monkeypatch.setenv("UV_DEFAULT_INDEX", f"http://127.0.0.1:{server.server_port}/")
        monkeypatch.setenv("XDG_CACHE_HOME", str(Path("xdg").absolute()))
        yield fetched
        server.shutdown()
