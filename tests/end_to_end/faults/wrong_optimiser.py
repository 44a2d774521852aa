"""A setup file: the C++ compiler misreads one constant, unless its optimiser is off."""

import shlex
from pathlib import Path

from torch._inductor import cpp_builder

run = cpp_builder.run_compile_cmd


def run_wrongly(command, *args, **kwargs):
    words = shlex.split(command)
    for source in [Path(word) for word in words if word.endswith(".cpp") and "-O0" not in words]:
        source.write_text(source.read_text().replace("1234.5", "4321.5"))
    return run(shlex.join(words), *args, **kwargs)


cpp_builder.run_compile_cmd = run_wrongly
