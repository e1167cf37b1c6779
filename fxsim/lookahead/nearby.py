"""The files that a user's plugin may need though no config names them."""

import os
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

MOST_SEEN = 20_000
MOST_FILES = 2000
LARGEST_FILE = 20 << 20
MOST_BYTES = 200 << 20


def nearby_files(folders: Iterable[Path], needed: set[Path], avoid: Path) -> Iterator[Path]:
    """The files under the folders, up to the limits, with Python files first.

    Other names for the `needed` files count against no limit.
    """
    count = 0
    room = MOST_BYTES
    for path in sorted(islice(walk(folders, avoid), MOST_SEEN), key=lambda path: path.suffix != ".py"):
        size = path.stat().st_size
        if path.resolve() in needed:
            yield path
        elif count < MOST_FILES and size <= min(room, LARGEST_FILE) and os.access(path, os.R_OK):
            count += 1
            room -= size
            yield path


def walk(paths: Iterable[Path], avoid: Path) -> Iterator[Path]:
    """Each path's files, shallowest first, without hidden ones or virtual environments."""
    seen = {avoid}
    for start in paths:
        queue = deque([start])
        while queue:
            path = queue.popleft()
            if os.path.isfile(path):
                yield path
            elif os.path.isdir(path) and path.resolve() not in seen and os.access(path, os.R_OK | os.X_OK):
                seen.add(path.resolve())
                if not (path / "pyvenv.cfg").exists():
                    queue += sorted(
                        each for each in path.iterdir() if not each.name.startswith((".", "__pycache__"))
                    )
