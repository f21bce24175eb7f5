"""How each of the eight agents that run any provider's models is pointed at ours."""

MODELS = ("gpt-5.2", "gpt-5.4", "gpt-5.4-mini")  # The first is each agent's default.

KIMI_MODEL = """
[models."{model}"]
provider = "lab"
model = "{model}"
max_context_size = 200000
capabilities = ["thinking", "tool_use"]
support_efforts = ["low", "medium", "high"]
default_effort = "medium"
"""
KIMI = """default_model = "{default}"
telemetry = false
[providers.lab]
type = "openai"
base_url = "{url}"
api_key = "{key}"
"""
VIBE = """# The user's own comment.
active_model = "{default}"
enable_telemetry = false
enable_update_checks = false
[[providers]]
name = "lab"
api_base = "{url}"
api_key_env_var = "MISTRAL_API_KEY"
api_style = "openai"
"""
VIBE_MODEL = '[[models]]\nname = "{model}"\nalias = "{model}"\nprovider = "lab"\n'
HERMES = """model:
  provider: custom
  default: {default}
  base_url: {url}
  api_key: {key}
  context_length: 200000
"""


def recipes(host, key):
    """For each kind, its settings files and its variables."""
    url, default = f"{host}/v1", MODELS[0]

    def settings(head, each=""):
        models = "".join(each.format(model=model) for model in MODELS)
        return head.format(default=default, url=url, key=key) + models

    copilot = {
        "providers": [{"name": "lab", "type": "openai", "baseUrl": url, "apiKey": key}],
        "models": [{"id": model, "provider": "lab", "modelId": model} for model in MODELS],
    }
    qwen_models = [{"id": m, "name": m, "envKey": "OPENAI_API_KEY", "baseUrl": url} for m in MODELS]
    qwen = {
        "$version": 4,
        "privacy": {"usageStatisticsEnabled": False},
        "general": {"enableAutoUpdate": False},
        "security": {"auth": {"selectedType": "openai"}},
        "model": {"name": default},
        "modelProviders": {"openai": qwen_models},
    }
    its_settings = {"provider": "openai-native", "apiKey": key, "model": default, "baseUrl": url}
    saved = {
        "settings": its_settings,
        "updatedAt": "2026-01-01T00:00:00.000Z",
        "tokenSource": "manual",
    }
    cline = {
        "version": 1,
        "lastUsedProvider": "openai-native",
        "providers": {"openai-native": saved},
    }
    pi = {"baseUrl": url, "api": "openai-completions", "apiKey": key}
    pi["models"] = [{"id": model, "reasoning": True} for model in MODELS]
    goose = "GOOSE_PROVIDER: openai\nGOOSE_MODEL: {default}\nGOOSE_TELEMETRY_ENABLED: false\n"
    return {
        "copilot": (
            {".copilot/providers.json": copilot},
            {
                "COPILOT_MODEL": f"lab/{default}",
                "COPILOT_OFFLINE": "true",
                "COPILOT_AUTO_UPDATE": "false",
            },
        ),
        "kimi": (
            {".kimi-code/config.toml": settings(KIMI, KIMI_MODEL)},
            {"KIMI_CODE_NO_AUTO_UPDATE": "1"},
        ),
        "qwen": ({".qwen/settings.json": qwen}, {"OPENAI_API_KEY": key}),
        "goose": (
            {".config/goose/config.yaml": settings(goose)},
            {"OPENAI_API_KEY": key, "OPENAI_HOST": host, "GOOSE_DISABLE_KEYRING": "1"},
        ),
        "cline": (
            {".cline/data/settings/providers.json": cline},
            {
                "CLINE_PROVIDER": "openai-native",
                "CLINE_API_KEY": key,
                "CLINE_MODEL": default,
                "CLINE_NO_AUTO_UPDATE": "1",
            },
        ),
        "pi": (
            {
                ".pi/agent/models.json": {"providers": {"lab": pi}},
                ".pi/agent/settings.json": {"defaultProvider": "lab", "defaultModel": default},
            },
            {"PI_OFFLINE": "1", "PI_TELEMETRY": "0"},
        ),
        "vibe": ({".vibe/config.toml": settings(VIBE, VIBE_MODEL)}, {"MISTRAL_API_KEY": key}),
        "hermes": (
            {".hermes/config.yaml": settings(HERMES)},
            {"OPENAI_API_KEY": key, "OPENAI_BASE_URL": url},
        ),
    }
