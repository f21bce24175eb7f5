"""The files where an agent runs, which we only ever read."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from glob import iglob
from pathlib import Path
from typing import Protocol

from anyio import to_thread


class Files(Protocol):
    """This host's disk, or the far side of a launcher. What cannot be read is left out."""

    async def folder(self, variable: str, under_home: str) -> str:
        """The folder that a variable of the agent's names, or else this one in its home."""

    async def sizes(self, folder: str, patterns: Sequence[str]) -> dict[str, int]:
        """The size of each file that a pattern matches, by its path from the folder."""

    async def read(self, path: str, start: int, count: int) -> bytes: ...


class Disk:
    """This host's files. Threads read them, since a disk may be slow."""

    def __init__(self, environment: Mapping[str, str], cwd: str) -> None:
        self._environment = environment
        self._cwd = cwd

    async def folder(self, variable: str, under_home: str) -> str:
        home = self._environment.get("HOME") or os.path.expanduser("~")  # noqa: PTH111 (no raise)
        return str(Path(self._cwd, self._environment.get(variable) or Path(home, under_home)))

    async def sizes(self, folder: str, patterns: Sequence[str]) -> dict[str, int]:
        return await to_thread.run_sync(_sizes, folder, patterns, abandon_on_cancel=True)

    async def read(self, path: str, start: int, count: int) -> bytes:
        return await to_thread.run_sync(_read, path, start, count, abandon_on_cancel=True)


def _sizes(folder: str, patterns: Sequence[str]) -> dict[str, int]:
    sizes = {}
    for pattern in patterns:
        for path in iglob(pattern, root_dir=folder):  # noqa: PTH207 (pathlib's is much slower)
            with suppress(OSError):
                sizes[path] = Path(folder, path).stat().st_size
    return sizes


def _read(path: str, start: int, count: int) -> bytes:
    with suppress(OSError), Path(path).open("rb", buffering=0) as file:
        return os.pread(file.fileno(), count, start)
    return b""
