"""A home for one process, in which what an agent saves as defaults is thrown away."""

import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from acp_session.dialects.base import PrivateHome


class LinkedHome:
    """A folder of links to all that the real home holds, and a copy of its settings."""

    def __init__(self, layout: PrivateHome, environment: Mapping[str, str], path: Path) -> None:
        default = Path(environment.get("HOME", "~"), layout.default)
        self._real = Path(environment.get(layout.variable) or default).expanduser().absolute()
        self._settings = layout.settings
        (self._real / layout.shared).mkdir(parents=True, exist_ok=True)
        self.path = path
        path.mkdir()
        self._at_first = {entry: _version(entry) for entry in self._real.iterdir()}
        for entry in self._at_first:
            if entry.name != layout.settings:
                (path / entry.name).symlink_to(entry)
            elif entry.exists():
                shutil.copyfile(entry, path / entry.name)

    def keep_the_rest(self) -> None:
        """Whatever else the agent has made or replaced goes to the real home."""
        for entry in list(self.path.glob("*")):
            if entry.name != self._settings and not entry.is_symlink():
                real = self._real / entry.name
                with suppress(OSError):
                    if entry.is_dir():
                        shutil.copytree(entry, real, dirs_exist_ok=True, copy_function=self._copy)
                    else:
                        self._copy(entry, real)

    def _copy(self, ours: Path | str, real: Path | str) -> None:
        """A file that someone else has changed or made in the meantime stays as it is."""
        if _version(Path(real)) == self._at_first.get(Path(real)):
            shutil.copy2(ours, real)


def _version(path: Path) -> tuple[int, int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_ctime_ns
