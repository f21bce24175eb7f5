"""The variables that an agent is given. The host's other secrets are not its business."""

import os
import re
from collections.abc import Iterable, Mapping
from fnmatch import translate
from functools import lru_cache

from acp_session.values.kinds import Kind
from acp_session.values.runtime import RuntimeConfig

BASIC_VARIABLES = (
    *("PATH", "HOME", "USER", "LOGNAME", "SHELL", "XDG_*_HOME", "XDG_RUNTIME_DIR"),
    *("LANG", "LANGUAGE", "LC_*", "TZ", "TMPDIR", "TEMP", "TMP"),
    *("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"),
    *("http_proxy", "https_proxy", "all_proxy", "no_proxy"),
    *(
        "SSL_CERT_FILE",
        "SSL_CERT_DIR",
        "NODE_EXTRA_CA_CERTS",
        "REQUESTS_CA_BUNDLE",
        "CURL_CA_BUNDLE",
    ),
    *("ASDF_DIR", "ASDF_DATA_DIR", "ASDF_CONFIG_FILE", "MISE_*_DIR", "VOLTA_HOME", "NVM_DIR"),
    *("GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL"),
    *("GIT_SSH", "GIT_SSH_COMMAND", "GIT_SSH_VARIANT"),
    *("DOCKER_HOST", "DOCKER_CONTEXT", "DOCKER_CONFIG", "DOCKER_CERT_PATH", "DOCKER_TLS_VERIFY"),
)


_OFF = ("", "0", "false", "no", "off")


def agent_environment(config: RuntimeConfig, kind: Kind | None) -> dict[str, str]:
    host = dict(os.environ)
    passed = _matching(
        host, [*BASIC_VARIABLES, *(kind.variables if kind else ()), *config.pass_env]
    )
    if kind is None:
        return passed | config.env
    for switch, companions in kind.variables_with.items():
        # A configuration that sets the switch itself also says whose credentials go with it.
        if switch not in config.env and passed.get(switch, "").lower() not in _OFF:
            passed |= _matching(host, companions)
    return passed | kind.env | config.env


def _matching(variables: Mapping[str, str], globs: Iterable[str]) -> dict[str, str]:
    allowed = _pattern(tuple(globs))
    return {
        name: value
        for name, value in variables.items()
        if allowed.match(f"{name}=") or (value.isalnum() and allowed.match(f"{name}={value}"))
    }


@lru_cache
def _pattern(globs: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile("|".join(translate(glob if "=" in glob else f"{glob}=*") for glob in globs))
