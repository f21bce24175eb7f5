"""A home for one process, in which what an agent saves as defaults is thrown away."""

import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from tempfile import mkdtemp

from acp_session.dialects.base import PrivateHome


class LinkedHome:
    """A folder of links to all that the real home holds, and a copy of its settings."""

    def __init__(self, layout: PrivateHome, environment: Mapping[str, str]) -> None:
        default = Path(environment.get("HOME", "~"), layout.default)
        self._real = Path(environment.get(layout.variable) or default).expanduser().absolute()
        self._settings = layout.settings
        (self._real / layout.shared).mkdir(parents=True, exist_ok=True)
        self.path = Path(mkdtemp(prefix="acp-session-"))
        for entry in self._real.iterdir():
            if entry.name != layout.settings:
                (self.path / entry.name).symlink_to(entry)
            elif entry.exists():
                shutil.copyfile(entry, self.path / entry.name)

    def remove(self) -> None:
        """Whatever else the agent has made or replaced goes to the real home."""
        for entry in list(self.path.glob("*")):
            if entry.name != self._settings and not entry.is_symlink():
                with suppress(OSError):
                    if entry.is_dir():
                        shutil.copytree(entry, self._real / entry.name, dirs_exist_ok=True)
                    else:
                        shutil.copy2(entry, self._real / entry.name)
        shutil.rmtree(self.path, ignore_errors=True)
