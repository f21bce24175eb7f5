"""The TOML file of configurations and roles."""

import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

from pydantic import ValidationError, field_validator, model_validator

from acp_session.dialects import KINDS
from acp_session.errors import ConfigurationError, explain
from acp_session.values.base import Value
from acp_session.values.kinds import Kind
from acp_session.values.roles import Role
from acp_session.values.runtime import RuntimeConfig


class ConfigFile(Value):
    configurations: dict[str, RuntimeConfig] = {}
    roles: dict[str, Role] = {}

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            return cls.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
        except OSError as error:
            problem = str(error.strerror)
        except UnicodeDecodeError:
            problem = "not UTF-8. Save it as UTF-8"
        except tomllib.TOMLDecodeError as error:
            problem = f"not valid TOML: {error}"
        except ValidationError as error:
            problem = explain(error)
        raise ConfigurationError(f"{path}: {problem}.")

    @field_validator("configurations", "roles", mode="before")
    @classmethod
    def _named_by_their_keys(cls, tables: Any) -> Any:
        if not isinstance(tables, dict):
            return tables
        return {
            name: {"name": name} | table if isinstance(table, dict) else table
            for name, table in tables.items()
        }

    @model_validator(mode="after")
    def _tables_are_whole(self) -> Self:
        for key, tables in (("configurations", self.configurations), ("roles", self.roles)):
            for name, table in tables.items():
                if table.name != name:
                    raise ValueError(f"{key}.{name}.name: the table's key is its name")
        for name, configuration in self.configurations.items():
            if not (configuration.kind or configuration.command):
                raise ValueError(f"configurations.{name}: give it a kind, a command, or both")
        return self

    @model_validator(mode="after")
    def _kinds_are_known(self) -> Self:
        own = [c.kind.name for c in self.configurations.values() if isinstance(c.kind, Kind)]
        for key, kind, known in self._mentions_of_kinds([*KINDS, *own]):
            if kind not in known:
                raise ValueError(f'{key}: unknown kind "{kind}". The kinds are: {", ".join(known)}')
        return self

    def _mentions_of_kinds(self, all_kinds: list[str]) -> Iterator[tuple[str, str, list[str]]]:
        for name, configuration in self.configurations.items():
            if isinstance(configuration.kind, str):
                yield f"configurations.{name}.kind", configuration.kind, list(KINDS)
        for name, role in self.roles.items():
            for kind in role.settings:
                yield f"roles.{name}.settings.{kind}", kind, all_kinds
            if role.requires_kind:
                yield f"roles.{name}.requires_kind", role.requires_kind, all_kinds
