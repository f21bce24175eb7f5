"""What a command's options name: the configuration file, the runtime, the role and the store."""

import os
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from acp_session.cli.config_file import ConfigFile
from acp_session.dialects import KINDS
from acp_session.errors import ConfigurationError, explain
from acp_session.kind_names import canonical
from acp_session.negotiation.runtimes import configuration_of
from acp_session.store.postgres import PostgresStore
from acp_session.store.sql import DEFAULT_SCOPE, SqlStore
from acp_session.store.sqlite import SqliteStore
from acp_session.values.roles import Role
from acp_session.values.runtime import RuntimeConfig, Timeouts

Given = Mapping[str, Any]


def config_file(given: Given) -> ConfigFile:
    """Never one from the working directory, since it names commands to run."""
    if given.get("config"):
        return ConfigFile.load(Path(given["config"]))
    default = _our_folder("XDG_CONFIG_HOME", ".config") / "config.toml"
    return ConfigFile.load(default) if default.exists() else ConfigFile()


def store(given: Given) -> SqlStore:
    place = given.get("store") or str(_our_folder("XDG_DATA_HOME", ".local/share") / "store.sqlite")
    scope = given.get("scope") or DEFAULT_SCOPE
    if place.startswith(("postgresql://", "postgres://")):
        return PostgresStore(place, scope=scope)
    if "://" in place:
        raise ConfigurationError("--store is the path of a SQLite file, or a postgresql:// URL.")
    return SqliteStore(place, scope=scope)


def runtime(name: str | None, given: Given, file: ConfigFile) -> RuntimeConfig:
    if name is None and given.get("command") is None:
        raise ConfigurationError("Name a RUNTIME, or give --command.")
    config = RuntimeConfig() if name is None else _named(name, file)
    if given.get("auth"):
        config = config.replace(auth=given["auth"])
    for option in ("command", "launcher"):
        if given.get(option) is not None:
            try:
                argv = shlex.split(given[option])
            except ValueError as error:
                raise ConfigurationError(f"--{option} cannot be read: {error}.") from None
            if not argv:
                raise ConfigurationError(f"--{option} is empty.")
            # Drop the name, so that the offers of this run are not stored under the configuration:
            # another command or launcher may offer other models.
            config = config.replace(**{option: argv}, name=None)
    return config


def role(given: Given, file: ConfigFile) -> Role | None:
    name = given.get("role")
    if name is not None and name not in file.roles:
        known = ", ".join(file.roles) or "none (see --config)"
        raise ConfigurationError(f'There is no role "{name}". The roles are: {known}.')
    return None if name is None else file.roles[name]


def timeouts(given: Given) -> Timeouts:
    pairs = (limit.partition("=") for limit in given["timeout"])
    try:
        return Timeouts.model_validate({name: None if s == "none" else s for name, _, s in pairs})
    except ValidationError as error:
        raise ConfigurationError(
            f"--timeout is like turn=600 or idle=none. {explain(error)}."
        ) from None


def labels(given: Given) -> dict[str, str]:
    pairs = [label.partition("=") for label in given["label"]]
    if not all(key and equals for key, equals, _ in pairs):
        raise ConfigurationError("--label is like run=42.")
    return {key: value for key, _, value in pairs}


def _named(name: str, file: ConfigFile) -> RuntimeConfig:
    for spelling in (name, canonical(name)):
        if spelling in file.configurations:
            return file.configurations[spelling]
    if canonical(name) not in KINDS:
        known = ", ".join(dict.fromkeys([*KINDS, *file.configurations]))
        raise ConfigurationError(f'There is no kind or configuration "{name}". There are: {known}.')
    return configuration_of(name)


def _our_folder(variable: str, under_home: str) -> Path:
    base = Path(os.environ.get(variable, ""))
    return (base if base.is_absolute() else Path.home() / under_home) / "acp-session"
