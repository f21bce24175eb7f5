"""The real agents, each pointed at a loopback provider, with a home of its own and no account."""

import json
import os
import re
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest.mock import patch

from acp_session import RuntimeConfig
from tests.live import more_agents, provider
from tests.live.places import open_place

ROOT = Path(__file__).parents[2]
INSTALLED = Path(os.environ.get("ACP_SESSION_AGENTS", ROOT / ".agents")).absolute()
KEY = "placeholder-key"

CODEX_SETTINGS = """\
model_provider = "lab"
check_for_update_on_startup = false
analytics = {{ enabled = false }}

[model_providers.lab]
name = "lab"
base_url = "{url}/v1"
wire_api = "responses"
env_key = "OPENAI_API_KEY"
"""
GEMINI_SETTINGS = {
    "privacy": {"usageStatisticsEnabled": False},
    "general": {"enableAutoUpdate": False},
    "security": {"auth": {"selectedType": "gemini-api-key"}},
}


class Lab:
    def __init__(self, folder, provider, launcher, installed):
        self.provider = provider
        self.launcher = launcher
        self.installed = installed
        self.cwd_there = (_there(folder) if launcher else folder) / "project"
        self.home = folder / "home"
        self.cwd = folder / "project"
        subprocess.run(["git", "init", "-q", self.cwd], check=True)
        self.write(".codex/config.toml", CODEX_SETTINGS.format(url=provider.url))
        self.write(".gemini/settings.json", GEMINI_SETTINGS)
        self._more = more_agents.recipes(provider.url, KEY)
        for files, _ in self._more.values():
            for name, content in files.items():
                self.write(name, content)
        self._settings_files = [path for path in self.home.rglob("*") if path.is_file()]

    def defaults(self):
        """The text of the user's settings files, spacing aside."""
        return {str(path): "".join(path.read_text().split()) for path in self._settings_files}

    def write(self, name, content):
        """Writes under the home, or the project for `project/...`. A dict is added as JSON."""
        path = (self.cwd.parent if name.startswith("project/") else self.home) / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, dict):
            content = json.dumps((json.loads(path.read_text()) if path.exists() else {}) | content)
        path.write_text(content)

    def environment(self, kind):
        url = self.provider.url
        providers = {
            name: {"options": {"baseURL": f"{url}/v1"}} for name in ("openai", "anthropic")
        }
        opencode = {
            "enabled_providers": list(providers),
            "provider": providers,
            "permission": {"bash": "ask"},
        }
        own = {
            "codex": {"OPENAI_API_KEY": KEY},
            "claude-code": {
                "ANTHROPIC_BASE_URL": url,
                "ANTHROPIC_API_KEY": KEY,
                "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
                "IS_SANDBOX": "1",
            },
            "gemini": {"GEMINI_API_KEY": KEY, "GOOGLE_GEMINI_BASE_URL": url},
            "opencode": {
                "OPENAI_API_KEY": KEY,
                "ANTHROPIC_API_KEY": KEY,
                "OPENCODE_DISABLE_MODELS_FETCH": "1",
                "OPENCODE_DISABLE_AUTOUPDATE": "1",
                "OPENCODE_DISABLE_DEFAULT_PLUGINS": "1",
                "OPENCODE_CONFIG_CONTENT": json.dumps(opencode),
            },
        }
        path = ":".join([*_commands(self.installed), "/usr/bin:/bin"])
        if kind in self._more:
            root = INSTALLED / "more" / kind
            assert root.exists(), f"{kind} is not in {INSTALLED}: run .ci/install-agents there."
            path, own[kind] = f"{root}/node_modules/.bin:{root}/bin:{path}", self._more[kind][1]
            if kind == "copilot":  # It unpacks itself on first use.
                own[kind]["XDG_CACHE_HOME"] = str(root / "cache")
        return {"PATH": path, "HOME": str(self.home), "NO_BROWSER": "1", **own[kind]}

    def runtime(self, kind, host=(), **fields):
        """The built-in kind. Its variables are set on the host, so its own list must pass them."""
        os.environ.update(self.environment(kind) | dict(host))
        return RuntimeConfig(name=kind, kind=kind, launcher=self.launcher, **fields)

    def keep_as_fixture(self, transcript, path):
        path.parent.mkdir(parents=True, exist_ok=True)
        with transcript.open() as lines:
            path.write_text("".join(map(self._tidied, lines)))

    def _tidied(self, line):
        """Without this machine's paths, or the agent's long list of slash commands."""
        folders = {self.cwd: "/project", self.home: "/home/user", INSTALLED: "/agents"}
        for path, stand_in in (folders | {self.cwd.parent: "/scratch"}).items():
            line = line.replace(str(path), stand_in)
        entry = json.loads(re.sub(r"/tmp/claude-\d+/[\w-]+", "/scratch", line))
        update = entry.get("message", {}).get("params", {}).get("update", {})
        if "availableCommands" in update:
            update["availableCommands"] = []
        return json.dumps(entry, ensure_ascii=False, separators=(",", ":")) + "\n"

    def turns(self):
        """The model and effort of each request that was a turn's own."""
        return [(seen["model"], seen["effort"]) for seen in self.provider.seen if seen["turn"]]

    def last_request(self):
        return json.dumps([seen["body"] for seen in self.provider.seen if seen["turn"]][-1])

    def have_the_model_run(self, kind, command, *, asking=True):
        escalation = {"justification": "to test", "sandbox_permissions": "require_escalated"}
        name, arguments = {
            "codex": ("exec_command", {"cmd": command, **(escalation if asking else {})}),
            "claude-code": ("Bash", {"command": command}),
            "gemini": ("run_shell_command", {"command": command}),
            "opencode": ("bash", {"command": command, "description": "to test"}),
        }[kind]
        self.provider.script.append({"name": name, "input": arguments})


def _there(folder):
    """Where the lab's folder is behind a launcher. This host has no such path."""
    return Path("/lab", folder.name)


def _commands(installed):
    return [f"{INSTALLED}/node/bin", f"{installed}/node_modules/.bin"]


@contextmanager
def open_lab(place=None, installed=INSTALLED):
    """With a `place`, its agents run there, behind a launcher."""
    assert (INSTALLED / "node_modules/.bin/codex-acp").exists(), (
        f"No agents in {INSTALLED}: run .ci/install-agents there, or set ACP_SESSION_AGENTS."
    )
    routes = Path("/proc/net/route").read_text().splitlines()[1:]
    assert not routes, "The real agents run with only loopback: start this under .ci/offline."
    with ExitStack() as stack:
        temporary = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        folder = Path(stack.enter_context(temporary)).resolve()
        # None of this machine's own accounts may reach an agent.
        stack.enter_context(patch.dict(os.environ, {"PATH": os.defpath}, clear=True))
        mounts, home = {_there(folder): folder, INSTALLED: INSTALLED}, f"{_there(folder)}/home"
        launcher = place and stack.enter_context(
            open_place(place, mounts, home=home, path=_commands(installed))
        )
        yield Lab(folder, stack.enter_context(provider.running()), launcher, installed)
