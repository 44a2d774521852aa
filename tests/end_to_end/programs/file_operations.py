"""file_operations.py SEED: seeded operations on the files here, and what each of them gave."""

import errno
import os
import random
import shutil
import stat
import sys
from pathlib import Path

draw = random.Random(int(sys.argv[1]))
root = Path.cwd()


def name():
    return Path(*draw.choices("abcd", k=draw.choice([1, 1, 2, 2, 3])))


def write(mode):
    with name().open(mode) as file:
        return file.write(str(draw.random()))


def kind(follows):
    status = os.stat(name(), follow_symlinks=follows)  # noqa: PTH116
    return stat.S_IFMT(status.st_mode), stat.S_ISREG(status.st_mode) and status.st_size


def from_inside():
    os.chdir(name())
    try:
        return Path.cwd().relative_to(root), sorted(each.name for each in Path("..").iterdir())
    finally:
        os.chdir(root)


def tree():
    return sorted((folder, sorted(inner), sorted(files)) for folder, inner, files in os.walk("."))


OPERATIONS = [
    *(lambda mode=mode: write(mode) for mode in ("w", "a", "x", "r+")),
    lambda: name().read_text(),
    lambda: name().mkdir(),
    lambda: name().mkdir(parents=True, exist_ok=True),
    lambda: name().rmdir(),
    lambda: name().unlink(),
    lambda: name().replace(name()),
    lambda: name().symlink_to(root / name()),
    lambda: name().readlink().relative_to(root),
    lambda: os.truncate(name(), draw.randrange(4)),
    lambda: shutil.rmtree(name()),
    lambda: shutil.copy2(name(), name()),
    lambda: kind(True),
    lambda: kind(False),
    from_inside,
    tree,
]

for step in range(600):
    number = draw.randrange(len(OPERATIONS))
    try:
        result = OPERATIONS[number]()
    except OSError as error:
        # Where a rename is wrong in two ways, either error is right.
        result = "error" if number == 9 else errno.errorcode.get(error.errno)
    except RuntimeError:
        result = "a loop of links"
    print(step, number, str(result).replace(str(root), ""))
print(tree())
