"""The variables that an agent is given. The host's other secrets are not its business."""

import os
import re
from collections.abc import Iterable, Mapping
from fnmatch import translate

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
    *("DOCKER_HOST", "DOCKER_CONTEXT", "DOCKER_CONFIG", "DOCKER_CERT_PATH", "DOCKER_TLS_VERIFY"),
)


def agent_environment(passed: Iterable[str], given: Mapping[str, str]) -> dict[str, str]:
    allowed = re.compile("|".join(map(translate, (*BASIC_VARIABLES, *passed))))
    return {name: value for name, value in os.environ.items() if allowed.match(name)} | dict(given)
