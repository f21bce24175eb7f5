"""Reads an agent's own settings files, for the overrides that show nowhere else."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from string import Template

_LONGEST_FILE = 2**20


def read_own_settings(names: Iterable[str], environment: Mapping[str, str], cwd: str) -> str:
    """The text of those that exist, the nearest to `cwd` first. A name may hold a `$VARIABLE`."""
    paths = [Template(name).safe_substitute(environment) for name in names]
    folders = [Path(cwd), *Path(cwd).parents, Path(environment.get("HOME", "/"))]
    texts = []
    for file in dict.fromkeys(folder / path for folder in folders for path in paths):
        with suppress(OSError):
            if file.is_file():
                with file.open(encoding="utf-8-sig", errors="replace") as opened:
                    texts.append(opened.read(_LONGEST_FILE))
    return "\n".join(texts)
