"""The built-in kinds' names. `--help` lists them, so this module imports nothing."""

KIND_NAMES = (
    *("codex", "claude-code", "gemini", "opencode"),
    *("copilot", "kimi", "qwen", "goose", "cline", "pi", "vibe", "hermes"),
    "demo",
)
"""Each has a module of the same name in `dialects/`."""


def canonical(name: str) -> str:
    """The one spelling of a built-in kind's name. Any other name stays as it is."""
    spelt = name.strip().lower().replace("_", "-")
    if spelt == "claude":
        return "claude-code"
    return spelt if spelt in KIND_NAMES else name
