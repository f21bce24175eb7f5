"""The variables that an agent is given. The host's other secrets are not its business."""

import os
import re
from collections.abc import Iterable, Mapping
from fnmatch import translate
from functools import lru_cache

from acp_session.errors import ConfigurationError
from acp_session.values.kinds import Kind
from acp_session.values.runtime import RuntimeConfig
from acp_session.values.secrets import SECRET_NAME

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
LAUNCHERS_OWN = (
    *("DOCKER_*", "PODMAN_*", "CONTAINER_*", "CONTAINERS_*", "REGISTRY_AUTH_FILE"),
    *("DBUS_SESSION_BUS_ADDRESS", "KUBECONFIG", "KUBERNETES_SERVICE_*"),
    *("SSH_AUTH_SOCK", "KRB5CCNAME"),
)

_OFF = ("", "0", "false", "no", "off")
_SHELL_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


def launcher_environment(for_the_agent: Mapping[str, str]) -> dict[str, str]:
    """The host's variables that a launcher needs, without the secrets meant for the agent."""
    own = matching(os.environ, LAUNCHERS_OWN)
    return matching(os.environ, BASIC_VARIABLES) | {
        name: value
        for name, value in own.items()
        if not (name in for_the_agent and SECRET_NAME.search(name))
    }


def agent_environment(config: RuntimeConfig, kind: Kind | None) -> dict[str, str]:
    host = dict(os.environ)
    if config.launcher:
        host = _for_the_far_side(host, config)
    passed = matching(host, [*BASIC_VARIABLES, *(kind.variables if kind else ()), *config.pass_env])
    if kind is None:
        return passed | config.env
    for switch, companions in kind.variables_with.items():
        # The host's credentials are passed only if the switch came from the host. A configuration
        # that sets the switch in its own `env` must supply the credentials too.
        if switch not in config.env and passed.get(switch, "").lower() not in _OFF:
            passed |= matching(host, companions)
    return passed | kind.env | config.env


def _for_the_far_side(host: dict[str, str], config: RuntimeConfig) -> dict[str, str]:
    """The basics describe this host, so they cross only if `pass_env` names them."""
    for name in config.env:
        if not _SHELL_NAME.fullmatch(name):
            raise ConfigurationError(
                f"The variable {name!r} cannot cross a launcher, since sh cannot set that name."
            )
    named = matching(host, [glob for glob in config.pass_env if glob != "*"] or ["="])
    staying = matching(host, BASIC_VARIABLES).keys() - named.keys()
    return {n: value for n, value in host.items() if n not in staying and _SHELL_NAME.fullmatch(n)}


def matching(variables: Mapping[str, str], globs: Iterable[str]) -> dict[str, str]:
    allowed = _pattern(tuple(globs))
    return {
        name: value
        for name, value in variables.items()
        if allowed.match(f"{name}=") or (value.isalnum() and allowed.match(f"{name}={value}"))
    }


@lru_cache
def _pattern(globs: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile("|".join(translate(glob if "=" in glob else f"{glob}=*") for glob in globs))
